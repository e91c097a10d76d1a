"""How near vectors are to each other, and the losses that ask for a margin between them."""

import jax
import jax.numpy as jnp
from jax import Array

from ofjax_ops.declaration import Cast, Family, Precision, op
from ofjax_ops.loss import elementwise_loss, reduce_losses
from ofjax_ops.pointwise import div
from ofjax_ops.reduction import norm


def _at_least(x: Array, floor: Array | float) -> Array:
    """`max(x, floor)`. At the floor, all of the gradient goes to `x`."""
    return jnp.where(x < floor, floor, x)


@op(Family.ALONG_AXES, Cast.FLOAT, precision=Precision.FULL)
def cosine_similarity(
    x: Array, y: Array, eps: Array, *, axes: tuple[int, ...], floors_each: bool = False
) -> Array:
    """The inner product over the norms. `eps` is a floor for their product, or for each."""
    x, y = jnp.broadcast_arrays(x, y)
    x_norm, y_norm = (norm(vectors, axes=axes, keepdim=False, p=2) for vectors in (x, y))
    if not floors_each:
        return div((x * y).sum(axes), _at_least(x_norm * y_norm, eps))
    # As in PyTorch, this floor lets the gradient through.
    x_norm, y_norm = (n + jax.lax.stop_gradient(_at_least(n, eps) - n) for n in (x_norm, y_norm))
    return div(div((x * y).sum(axes), x_norm), y_norm)


@op(Family.ALONG_AXES, Cast.FLOAT, precision=Precision.FULL)
def pairwise_distance(x: Array, y: Array, eps: Array, *, p: float, keepdim: bool) -> Array:
    """The p-norm of `x - y + eps` along the last axis."""
    gap = x - y + eps
    return norm(gap, axes=tuple(range(gap.ndim))[-1:], keepdim=keepdim, p=p)


@elementwise_loss
def triplet_margin_loss(
    anchor: Array,
    positive: Array,
    negative: Array,
    margin: Array,
    eps: Array,
    *,
    p: float,
    swap: bool,
    reduction: str,
) -> Array:
    """By how much the negative fails to be `margin` further from the anchor than the positive."""

    def distance(x: Array, y: Array) -> Array:
        return pairwise_distance(x, y, eps, p=p, keepdim=False)

    far = distance(anchor, negative)
    if swap:
        far = jnp.minimum(far, distance(positive, negative))
    return reduce_losses(_at_least(margin + distance(anchor, positive) - far, 0), reduction)


@elementwise_loss
def margin_ranking_loss(x: Array, y: Array, sign: Array, margin: Array, *, reduction: str) -> Array:
    """By how much `sign * (x - y)` falls short of `margin`."""
    return reduce_losses(_at_least(margin - sign * (x - y), 0), reduction)


@elementwise_loss
def hinge_embedding_loss(x: Array, sign: Array, margin: Array, *, reduction: str) -> Array:
    """`x` where the sign is 1, and its shortfall from `margin` where it is -1."""
    losses = jnp.where(sign == -1, 0, x) + jnp.where(sign == 1, 0, _at_least(margin - x, 0))
    return reduce_losses(losses, reduction)


@op(cast=Cast.FLOAT, uncast=(2,), precision=Precision.FULL)
def cosine_embedding_loss(
    x: Array, y: Array, sign: Array, margin: Array, *, reduction: str
) -> Array:
    """One minus the cosine where the sign is 1, and its excess over `margin` where it is -1."""
    x_norm, y_norm = (jnp.sqrt(jnp.square(vectors).sum(-1) + 1e-12) for vectors in (x, y))
    cosine = div((x * y).sum(-1), x_norm * y_norm)
    apart = jnp.where(sign == -1, _at_least(cosine - margin, 0), 0)
    return reduce_losses(jnp.where(sign == 1, 1 - cosine, apart), reduction)


@elementwise_loss
def soft_margin_loss(x: Array, sign: Array, *, reduction: str) -> Array:
    """`log(1 + exp(-sign * x))`, without overflow."""
    return reduce_losses(jax.nn.softplus(-sign * x), reduction)


@op(cast=Cast.FLOAT, uncast=(1,), precision=Precision.FULL)
def combined_margin(cosines: Array, labels: Array, m1: Array, m2: Array, m3: Array) -> Array:
    """The matrix with `cos(m1 * angle + m2) - m3` in the place of each row's labelled cosine."""
    hit = labels[:, None] == jnp.arange(cosines.shape[1])
    angles = jnp.arccos(jnp.where(hit, cosines, 0).sum(1, keepdims=True))
    return jnp.where(hit, jnp.cos(m1 * angles + m2) - m3, cosines)
