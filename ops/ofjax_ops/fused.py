"""The cores of OneFlow's fused kernels that no short chain of other ops gives."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ofjax_ops.activation import gelu, relu, silu, softmax
from ofjax_ops.attention import attention
from ofjax_ops.declaration import Cast, Family, op
from ofjax_ops.linalg import linear

GATES: dict[str, Callable[[Array], Array]] = {
    "none": lambda gate: gate,
    "sigmoid": lax.logistic,
    "relu": relu,
    "gelu": partial(gelu, approximate=False),
    "fast_gelu": partial(gelu, approximate=True),
    "silu": silu,
}


@op(Family.MATMUL, Cast.MATCH)
def gated_linear(
    x: Array,
    w: Array,
    b: Array | None,
    v: Array,
    c: Array | None,
    *,
    activation: str,
) -> Array:
    """`linear(x, w, b)` times an activation of `linear(x, v, c)`."""
    gate = linear(x, v, c).astype(jnp.promote_types(x.dtype, jnp.float32))
    return (linear(x, w, b) * GATES[activation](gate)).astype(x.dtype)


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
    return _gram(features)[:, rows, columns]


@jax.custom_vjp
def _gram(x: Array) -> Array:
    """Both factors are `x`, so the gradient needs only one product."""
    return x @ x.mT


_gram.defvjp(lambda x: (_gram(x), x), lambda x, grad: ((grad + grad.mT) @ x,))


@op(Family.MATMUL, Cast.FLOAT, uncast=(5, 6, 7))
def multi_head_attention(
    query: Array,
    key: Array,
    value: Array,
    bias: Array | None,
    scale: Array | None,
    offset: Array | None,
    query_lengths: Array | None = None,
    key_lengths: Array | None = None,
    *,
    mask_type: str,
    attend: Callable[..., Array] = attention,
) -> Array:
    """Attention over `(batch, length, heads, width)`, where a sequence may end before its row.

    A causal mask starts `offset` above the diagonal through the corner that its type names.
    """
    queries, keys = (
        x.shape[1] if lengths is None else lengths[:, None, None, None]
        for x, lengths in ((query, query_lengths), (key, key_lengths))
    )
    is_square = query.shape[1] == key.shape[1] or mask_type == "causal_from_top_left"
    causal = mask_type != "none" and is_square and offset is None and key_lengths is None
    mask = bias
    if not causal and (mask_type != "none" or key_lengths is not None):
        rows, columns = jnp.arange(query.shape[1])[:, None], jnp.arange(key.shape[1])
        visible = columns < keys
        if mask_type != "none":
            corner = keys - queries if mask_type == "causal_from_bottom_right" else 0
            visible &= columns <= rows + corner + (0 if offset is None else offset)
        mask = visible if bias is None else jnp.where(visible, bias, -jnp.inf)
    by_head = [x.swapaxes(1, 2) for x in (query, key, value)]
    return attend(*by_head, mask, scale, None, 0, causal=causal).swapaxes(1, 2)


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
