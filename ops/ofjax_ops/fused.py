"""The cores of OneFlow's fused kernels that no short chain of other ops gives."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from ofjax_ops.activation import softmax
from ofjax_ops.attention import attention
from ofjax_ops.declaration import Cast, Family, op


@op(Family.ALONG_AXES, Cast.FLOAT, uncast=(2,))
def masked_softmax(x: Array, bias: Array | None, mask: Array, scale: Array, fill: Array) -> Array:
    """A softmax of `(x + bias) * scale` along the last axis, with `fill` where the mask is 0."""
    return softmax(jnp.where(mask != 0, (x if bias is None else x + bias) * scale, fill), axis=-1)


@op(Family.MATMUL, Cast.FLOAT)
def pair_products(features: Array, *, with_self: bool, summed: bool) -> Array:
    """For `(batch, count, width)`, each feature's inner products with those before it."""
    if summed:
        twice = jnp.square(features.sum(1)) - jnp.square(features).sum(1)
        return 0.5 * twice.sum(1, keepdims=True)
    rows, columns = np.tril_indices(features.shape[1], 0 if with_self else -1)
    return (features @ features.swapaxes(1, 2))[:, rows, columns]


@op(Family.MATMUL, Cast.FLOAT, uncast=(5, 6, 7))
def multi_head_attention(
    query: Array,
    key: Array,
    value: Array,
    bias: Array | None,
    scale: Array,
    offset: Array,
    query_lengths: Array | None = None,
    key_lengths: Array | None = None,
    *,
    mask_type: str,
) -> Array:
    """Attention over `(batch, length, heads, width)`, where a sequence may end before its row.

    A causal mask starts `offset` above the diagonal through the corner that its type names.
    """
    queries, keys = (
        x.shape[1] if lengths is None else lengths[:, None, None, None]
        for x, lengths in ((query, query_lengths), (key, key_lengths))
    )
    mask = bias
    if mask_type != "none" or key_lengths is not None:
        rows, columns = jnp.arange(query.shape[1])[:, None], jnp.arange(key.shape[1])
        visible = columns < keys
        if mask_type != "none":
            corner = keys - queries if mask_type == "causal_from_bottom_right" else 0
            visible &= columns <= rows + corner + offset
        mask = visible if bias is None else jnp.where(visible, bias, -jnp.inf)
    by_head = [x.swapaxes(1, 2) for x in (query, key, value)]
    return attention(*by_head, mask, scale, None, 0, causal=False).swapaxes(1, 2)


def _spans(starts: Array, lengths: Array, longest: int) -> tuple[Array, Array]:
    is_token = jnp.arange(longest) < lengths[:, None]
    return jnp.where(is_token, starts[:, None] + jnp.arange(longest), 0), is_token[..., None, None]


@op()
def unpack(tokens: Array, starts: Array, lengths: Array, *, longest: int) -> Array:
    """From `(tokens, heads, width)` to `(batch, longest, heads, width)`, padded with zeros."""
    positions, is_token = _spans(starts, lengths, longest)
    return jnp.where(is_token, tokens[positions], 0)


@op()
def pack(padded: Array, starts: Array, lengths: Array, *, total: int) -> Array:
    """The inverse of `unpack`. A token in no sequence is zero."""
    positions, is_token = _spans(starts, lengths, padded.shape[1])
    tokens = jnp.zeros((total, *padded.shape[2:]), padded.dtype)
    return tokens.at[positions].add(jnp.where(is_token, padded, 0))
