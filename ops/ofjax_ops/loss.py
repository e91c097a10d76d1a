"""Losses. `reduction` is "none", "sum" or "mean". Classes lie along `axis`."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import xlogy

from ofjax_ops.activation import log_softmax
from ofjax_ops.declaration import Cast, Family, Precision, op
from ofjax_ops.pointwise import clamp, magnitude

elementwise_loss = op(cast=Cast.FLOAT, precision=Precision.FULL)


def reduce_losses(losses: Array, reduction: str, total_weight: Array | None = None) -> Array:
    """Apply a reduction. The mean divides by `total_weight`, if there is one."""
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    return losses.sum() / (losses.size if total_weight is None else total_weight)


def _per_class(weight: Array | None, like: Array, axis: int) -> Array:
    if weight is None:
        return jnp.ones((), like.dtype)
    return weight.reshape(-1, *(1,) * (like.ndim - axis - 1))


@op(Family.ALONG_AXES, Cast.FLOAT, uncast=(1, 3), precision=Precision.FULL)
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
    log_p = log_softmax(scores, axis=axis) if from_logits else scores
    # A masked sum fuses with the softmax, and its gradient needs no scatter.
    classes = lax.broadcasted_iota(jnp.int32, log_p.shape, axis)
    hit = classes == jnp.expand_dims(labels.astype(jnp.int32), axis)
    losses = -jnp.where(hit, log_p, 0).sum(axis)
    if smoothing is None:
        return over_labels(losses, labels, weight, ignored, reduction)
    spread = -(log_p * _per_class(weight, log_p, axis)).mean(axis)
    return over_labels(
        (1 - smoothing) * losses, labels, weight, ignored, reduction, smoothing * spread
    )


def over_labels(
    losses: Array,
    labels: Array,
    weight: Array | None,
    ignored: Array,
    reduction: str,
    unweighted: Array | None = None,
) -> Array:
    """Weigh each loss by its class, add another term, and reduce those that are not ignored."""
    counted = labels != ignored
    label_weights = counted.astype(losses.dtype)
    if weight is not None:
        label_weights *= weight[jnp.where(counted, labels, 0)]
        losses *= label_weights
    if unweighted is not None:
        losses += unweighted
    return reduce_losses(jnp.where(counted, losses, 0), reduction, label_weights.sum())


@op(Family.ALONG_AXES, Cast.FLOAT, precision=Precision.FULL)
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
    weighted = log_softmax(logits, axis=axis) * _per_class(weight, logits, axis)
    return reduce_losses(-(target * weighted).sum(axis), reduction)


@elementwise_loss
def mse_loss(x: Array, target: Array, *, reduction: str) -> Array:
    """The squared difference."""
    return reduce_losses(jnp.square(x - target), reduction)


@elementwise_loss
def l1_loss(x: Array, target: Array, *, reduction: str) -> Array:
    """The absolute difference."""
    return reduce_losses(magnitude(x - target), reduction)


@elementwise_loss
def smooth_l1_loss(x: Array, target: Array, beta: Array, *, reduction: str) -> Array:
    """Quadratic within `beta` of the target, and linear beyond."""
    gap = x - target
    near = magnitude(gap) < beta
    quadratic = 0.5 * gap * gap / jnp.where(near, beta, 1)
    return reduce_losses(jnp.where(near, quadratic, magnitude(gap) - 0.5 * beta), reduction)


@elementwise_loss
def huber_loss(
    x: Array, target: Array, delta: Array, weight: Array | None, *, reduction: str
) -> Array:
    """Half the squared difference, continued by its tangent beyond `delta`."""
    gap = x - target
    slope = clamp(gap, -delta, delta)
    losses = slope * (gap - 0.5 * slope)
    return reduce_losses(losses if weight is None else losses * weight, reduction)


@elementwise_loss
def kl_div(
    log_q: Array, target: Array, *, log_target: bool, reduction: str, masks: bool = True
) -> Array:
    """`p * (log(p) - log_q)`. With `masks`, 0 where `p <= 0`. "batchmean" reduces too."""
    if masks:
        absent = jnp.isneginf(target) if log_target else target <= 0
        present = jnp.where(absent, 1, target)
        p, log_p = (jnp.exp(present), present) if log_target else (present, jnp.log(present))
        losses = p * jnp.where(absent, 0, log_p - log_q)
    elif log_target:
        losses = jnp.exp(target) * (target - log_q)
    else:
        losses = xlogy(target, target) - target * log_q
    if reduction == "batchmean":
        return losses.sum() / jnp.atleast_1d(log_q).shape[0]
    return reduce_losses(losses, reduction)


@elementwise_loss
def poisson_nll_loss(
    x: Array, counts: Array, eps: Array, *, log_input: bool, full: bool, reduction: str
) -> Array:
    """The negative log-likelihood of counts. `full` adds Stirling's `log(counts!)`."""
    losses = jnp.exp(x) - counts * x if log_input else x - counts * jnp.log(x + eps)
    if full:
        n = jnp.where(counts <= 1, 1, counts)
        losses += jnp.where(counts <= 1, 0, n * jnp.log(n) - n + 0.5 * jnp.log(2 * math.pi * n))
    return reduce_losses(losses, reduction)


@elementwise_loss
def binary_cross_entropy(p: Array, target: Array, weight: Array | None, *, reduction: str) -> Array:
    """The cross-entropy of probabilities, with each logarithm kept above -100."""
    losses = _binary_cross_entropy(p, target)
    return reduce_losses(losses if weight is None else losses * weight, reduction)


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


@elementwise_loss
def binary_cross_entropy_with_logits(
    logits: Array, target: Array, weight: Array | None, pos_weight: Array | None, *, reduction: str
) -> Array:
    """`binary_cross_entropy` of a sigmoid, without underflow."""
    positive = target if pos_weight is None else target * pos_weight
    losses = positive * jax.nn.softplus(-logits) + (1 - target) * jax.nn.softplus(logits)
    return reduce_losses(losses if weight is None else losses * weight, reduction)
