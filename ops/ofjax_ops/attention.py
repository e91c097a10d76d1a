"""Attention."""

import jax.numpy as jnp
from jax import Array

from ofjax_ops.activation import softmax
from ofjax_ops.declaration import Cast, Family, op
from ofjax_ops.random import dropout


@op(Family.MATMUL, Cast.FLOAT, uncast=(3, 5, 6))
def attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    scale: Array,
    dropout_key: Array | None,
    dropout_p: Array,
    *,
    causal: bool,
) -> Array:
    """`softmax(scale * query @ key.T + mask) @ value`. A query that may see nothing gives zeros."""
    scores = query @ key.swapaxes(-1, -2) * scale
    if causal:
        scores = jnp.where(jnp.tril(jnp.ones(scores.shape[-2:], bool)), scores, -jnp.inf)
    if mask is None:
        weights = softmax(scores, axis=-1)
    else:
        is_boolean = mask.dtype == bool
        scores = (
            jnp.where(mask, scores, -jnp.inf) if is_boolean else scores + mask.astype(scores.dtype)
        )
        is_blind = jnp.isneginf(scores).all(-1, keepdims=True)
        weights = jnp.where(is_blind, 0, softmax(jnp.where(is_blind, 0, scores), axis=-1))
    if dropout_key is not None:
        weights = dropout(weights, dropout_key, dropout_p, mask_shape=weights.shape)
    return weights @ value
