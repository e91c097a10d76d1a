"""Attention."""

import math
from collections.abc import Callable
from functools import reduce

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from ofjax_ops.activation import softmax
from ofjax_ops.declaration import Cast, Family, op
from ofjax_ops.forms import surely
from ofjax_ops.indexing import positions
from ofjax_ops.random import dropout, skipped
from ofjax_ops.windows import Window, padded

_ROWS, _MANY_SCORES = 128, 2**23


@op(Family.MATMUL, Cast.FLOAT, uncast=(3, 5, 6))
def attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    scale: Array | None,
    dropout_key: Array | None,
    dropout_p: Array,
    *,
    causal: bool,
) -> Array:
    """`softmax(scale * query @ key.T + mask) @ value`. A query that may see nothing gives zeros."""
    length = query.shape[-2]
    scores = math.prod(query.shape[:-1]) * key.shape[-2]
    if not surely(lambda: length >= 4 * _ROWS and scores >= _MANY_SCORES):
        return _weights(query, key, mask, scale, dropout_key, dropout_p, causal) @ value

    # A block of queries at a time, whose scores are computed again for the backward pass.
    count = -(-length // _ROWS)

    def in_blocks(x: Array) -> Array:
        x = padded(x, x.ndim - 2, Window(_ROWS, high=count * _ROWS - length))
        return jnp.moveaxis(x.reshape(*x.shape[:-2], count, _ROWS, x.shape[-1]), -3, 0)

    def attend(block: tuple) -> Array:
        first, rows, own_mask = block
        seen = mask if own_mask is None else own_mask
        rest = scale, dropout_key, dropout_p, causal
        return _weights(rows, key, seen, *rest, first, length) @ value

    blocks = (
        lax.iota(jnp.int64, count) * _ROWS,
        in_blocks(query),
        in_blocks(mask) if mask is not None and mask.ndim > 1 and mask.shape[-2] > 1 else None,
    )
    mixed = jnp.moveaxis(lax.map(jax.checkpoint(attend, prevent_cse=False), blocks), 0, -3)
    return lax.slice_in_dim(lax.collapse(mixed, mixed.ndim - 3, mixed.ndim - 1), 0, length, axis=-2)


def default_scale(query: Array) -> float:
    """The factor that keeps the variance of the scores at 1."""
    return max(query.shape[-1], 1) ** -0.5


def as_bias(is_seen: Array, dtype: DTypeLike) -> Array:
    """A bool mask as a term to add to the scores."""
    return jnp.where(is_seen, jnp.zeros((), dtype), -jnp.inf)


def _weights(
    query: Array,
    key: Array,
    mask: Array | None,
    scale: Array | None,
    dropout_key: Array | None,
    dropout_p: Array,
    causal: bool,
    first_query: Array | int = 0,
    query_count: int | None = None,
) -> Array:
    """The weights for a block of queries, which by default is all of them."""
    weights = probabilities(query, key, mask, scale, causal, first_query)
    if dropout_key is not None:
        *batch, rows, keys = weights.shape
        heads = lax.iota(jnp.int64, math.prod(batch)).reshape(*batch, 1, 1)
        # Each weight takes the draw at its place among all of them, however they are computed.
        before = (heads * (rows if query_count is None else query_count) + first_query) * keys
        weights = dropout(weights, skipped(dropout_key, before), dropout_p, mask_shape=(rows, keys))
    return weights.astype(query.dtype)


def probabilities(
    query: Array,
    key: Array,
    mask: Array | None,
    scale: Array | None,
    causal: bool,
    first_query: Array | int = 0,
) -> Array:
    """The softmax of the scores, in float32 at least."""
    wide = jnp.promote_types(query.dtype, jnp.float32)
    scores = jnp.matmul(query, key.swapaxes(-1, -2), preferred_element_type=wide)
    scores *= default_scale(query) if scale is None else scale
    if causal:
        queries, keys = positions(scores.shape[-2:])
        scores = jnp.where(first_query + queries >= keys, scores, -jnp.inf)
    if mask is None:
        return softmax(scores, axis=-1)
    is_boolean = mask.dtype == bool
    scores = jnp.where(mask, scores, -jnp.inf) if is_boolean else scores + mask.astype(scores.dtype)
    is_blind = jnp.isneginf(scores).all(-1, keepdims=True)
    return jnp.where(is_blind, 0, softmax(jnp.where(is_blind, 0, scores), axis=-1))


@op(Family.MATMUL, Cast.FLOAT, uncast=(5, 6, 7, 8))
def multi_head_attention(
    query: Array,
    key: Array,
    value: Array,
    extra_keys: Array | None,
    extra_values: Array | None,
    mask: Array | None,
    padding: Array | None,
    dropout_key: Array | None,
    dropout_p: Array,
    *,
    heads: int,
    time_axis: int,
    causal: bool,
    with_weights: bool,
    attend: Callable[..., Array] = attention,
) -> tuple[Array, ...]:
    """`attention` in each of `heads` slices of the last axis, and perhaps the weights of each.

    A bool `mask` or `padding` is true where a key is hidden. The extra keys and values are
    `(count, width)`; they follow those of every sequence, and are never hidden.
    """
    width = query.shape[-1] // heads

    def by_head(x: Array, axis: int) -> Array:
        return jnp.moveaxis(x.reshape(*x.shape[:-1], heads, width), axis, -2)

    def extended(x: Array, extra: Array) -> Array:
        shape = (*x.shape[:-2], extra.shape[0], width)
        return jnp.concatenate([x, jnp.broadcast_to(by_head(extra, 0), shape)], -2)

    q, k, v = (by_head(x, time_axis) for x in (query, key, value))
    masks = []
    if causal and extra_keys is not None:
        masks, causal = [~jnp.tri(q.shape[-2], k.shape[-2], dtype=bool)], False
    if mask is not None:
        masks.append(mask if mask.ndim == 2 else mask.reshape(*q.shape[:-1], k.shape[-2]))
    if padding is not None:
        masks.append(padding[..., None, None, :])
    is_boolean = all(each.dtype == bool for each in masks)
    if is_boolean:  # cuDNN takes only such a mask.
        bias = ~reduce(jnp.logical_or, masks) if masks else None
    else:
        bias = reduce(jnp.add, [as_bias(~m, q.dtype) if m.dtype == bool else m for m in masks])
    if extra_keys is not None and extra_values is not None:
        k, v = extended(k, extra_keys), extended(v, extra_values)
        if bias is not None:
            widths = [(0, 0)] * (bias.ndim - 1) + [(0, extra_keys.shape[0])]
            bias = jnp.pad(bias, widths, constant_values=is_boolean)

    def joined(mixed: Array) -> Array:
        return jnp.moveaxis(mixed, -2, time_axis).reshape(query.shape)

    if not with_weights:
        return (joined(attend(q, k, v, bias, None, dropout_key, dropout_p, causal=causal)),)
    weights = _weights(q, k, bias, None, dropout_key, dropout_p, causal)
    return joined(weights @ v), weights
