"""Losses. `reduction` is "none", "sum" or "mean". Classes lie along `axis`."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from ofjax_ops.declaration import Cast, Family, op
from ofjax_ops.pointwise import magnitude

_elementwise_loss = op(cast=Cast.FLOAT)


def _reduce(losses: Array, reduction: str, total_weight: Array | None = None) -> Array:
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    return losses.sum() / (losses.size if total_weight is None else total_weight)


def _per_class(weight: Array | None, like: Array, axis: int) -> Array:
    if weight is None:
        return jnp.ones((), like.dtype)
    return weight.reshape(-1, *(1,) * (like.ndim - axis - 1))


@op(Family.ALONG_AXES, Cast.FLOAT, uncast=(1, 3))
def class_loss(
    scores: Array,
    labels: Array,
    weight: Array | None,
    ignored: Array,
    smoothing: Array | None,
    *,
    axis: int,
    from_logits: bool,
    reduction: str,
) -> Array:
    """The negative log-likelihood of integer labels, from logits or log-probabilities."""
    log_p = jax.nn.log_softmax(scores, axis) if from_logits else scores
    counted = labels != ignored
    # A masked sum fuses with the softmax, and its gradient needs no scatter.
    classes = lax.broadcasted_iota(jnp.int32, log_p.shape, axis)
    hit = classes == jnp.expand_dims(labels.astype(jnp.int32), axis)
    losses = -jnp.where(hit, log_p, 0).sum(axis)
    label_weights = counted.astype(log_p.dtype)
    if weight is not None:
        label_weights *= weight[jnp.where(counted, labels, 0)]
        losses *= label_weights
    if smoothing is not None:
        spread = -(log_p * _per_class(weight, log_p, axis)).mean(axis)
        losses = (1 - smoothing) * losses + smoothing * spread
    return _reduce(jnp.where(counted, losses, 0), reduction, label_weights.sum())


@op(Family.ALONG_AXES, Cast.FLOAT)
def soft_cross_entropy(
    logits: Array,
    target: Array,
    weight: Array | None,
    smoothing: Array,
    *,
    axis: int,
    reduction: str,
) -> Array:
    """The cross-entropy against a distribution over the classes."""
    target = (1 - smoothing) * target + smoothing / logits.shape[axis]
    weighted = jax.nn.log_softmax(logits, axis) * _per_class(weight, logits, axis)
    return _reduce(-(target * weighted).sum(axis), reduction)


@_elementwise_loss
def mse_loss(x: Array, target: Array, *, reduction: str) -> Array:
    """The squared difference."""
    return _reduce(jnp.square(x - target), reduction)


@_elementwise_loss
def l1_loss(x: Array, target: Array, *, reduction: str) -> Array:
    """The absolute difference."""
    return _reduce(magnitude(x - target), reduction)


@_elementwise_loss
def smooth_l1_loss(x: Array, target: Array, beta: Array, *, reduction: str) -> Array:
    """Quadratic within `beta` of the target, and linear beyond."""
    gap = x - target
    near = magnitude(gap) < beta
    quadratic = 0.5 * gap * gap / jnp.where(near, beta, 1)
    return _reduce(jnp.where(near, quadratic, magnitude(gap) - 0.5 * beta), reduction)


@_elementwise_loss
def binary_cross_entropy(p: Array, target: Array, weight: Array | None, *, reduction: str) -> Array:
    """The cross-entropy of probabilities, with each logarithm kept above -100."""
    losses = _binary_cross_entropy(p, target)
    return _reduce(losses if weight is None else losses * weight, reduction)


def _floored_logs(p: Array) -> tuple[Array, Array]:
    return jnp.maximum(jnp.log(p), -100), jnp.maximum(jnp.log1p(-p), -100)


@jax.custom_jvp
def _binary_cross_entropy(p: Array, target: Array) -> Array:
    log_p, log_q = _floored_logs(p)
    return -target * log_p - (1 - target) * log_q


# The floor must not cut off the gradient of a prediction that is certain and wrong.
_binary_cross_entropy.defjvps(
    lambda tangent, _, p, target: tangent * (p - target) / jnp.maximum(p * (1 - p), 1e-12),
    lambda tangent, _, p, target: tangent * -jnp.subtract(*_floored_logs(p)),
)


@_elementwise_loss
def binary_cross_entropy_with_logits(
    logits: Array, target: Array, weight: Array | None, pos_weight: Array | None, *, reduction: str
) -> Array:
    """`binary_cross_entropy` of a sigmoid, without underflow."""
    positive = target if pos_weight is None else target * pos_weight
    losses = positive * jax.nn.softplus(-logits) + (1 - target) * jax.nn.softplus(logits)
    return _reduce(losses if weight is None else losses * weight, reduction)
