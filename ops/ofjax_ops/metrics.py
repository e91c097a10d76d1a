"""Scores of a classifier's predictions."""

import jax.numpy as jnp
from jax import Array, lax

from ofjax_ops.declaration import op


@op()
def in_top_k(labels: Array, scores: Array, k: Array) -> Array:
    """For each row, whether it is finite, and fewer than `k` of its scores beat its label's."""
    hit = labels[:, None] == jnp.arange(scores.shape[1])
    own = jnp.where(hit, scores, 0).sum(1, keepdims=True)
    return hit.any(1) & jnp.isfinite(scores).all(1) & ((scores > own).sum(1) < k)


@op()
def roc_auc(labels: Array, scores: Array) -> Array:
    """The share of (positive, negative) pairs that the scores put in order. A tie counts half."""
    scores, is_positive = lax.sort((scores.ravel(), labels.ravel() != 0))
    through = jnp.cumsum(~is_positive, dtype=jnp.int64)
    negatives = (~is_positive).sum()
    # Spread over each run of equal scores the counts of negatives before it and up to its end.
    before = lax.cummax(jnp.where(scores != jnp.roll(scores, 1), through - ~is_positive, 0))
    after = lax.cummin(jnp.where(scores != jnp.roll(scores, -1), through, negatives), reverse=True)
    area = jnp.where(is_positive, before + after, 0).sum() / (2 * is_positive.sum() * negatives)
    return jnp.where(jnp.isnan(scores).any(), jnp.nan, area).astype(jnp.float32).reshape(1)
