"""Attention."""

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.dispatch import dispatch
from ofjax.core.generator import next_key
from ofjax.core.size import broadcast, expands_to
from ofjax.core.tensor_base import require_tensors
from ofjax.nn.functional.dropping import require_probability
from ofjax_ops import attention as ops


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> Tensor:
    """For each query, the values weighted by a softmax of its scaled products with the keys.

    The shapes are `(..., queries, width)`, `(..., keys, width)` and `(..., keys, any)`. A bool mask
    says which keys a query may see, and a floating one is added to the scores. With `is_causal`,
    query `i` sees the keys up to `i`. The default scale is `width ** -0.5`.

    >>> zeros, values = flow.zeros(2, 1), flow.tensor([[2.0], [4.0]])
    >>> F.scaled_dot_product_attention(zeros, zeros, values, is_causal=True).tolist()
    [[2.0], [3.0]]
    """
    require_tensors(query, key, value, optional=[attn_mask])
    q, k, v = query._shape, key._shape, value._shape
    if min(len(q), len(k), len(v)) < 2 or q[-1] != k[-1] or k[-2] != v[-2]:
        raise RuntimeError(
            f"attention: query {q} and key {k} need one width, and key and value {v} one length"
        )
    if not query.is_floating_point() or not query.dtype is key.dtype is value.dtype:
        raise RuntimeError(
            f"attention needs one floating dtype, not {query.dtype}, {key.dtype} and {value.dtype}"
        )
    scores = (*broadcast(q[:-2], k[:-2], v[:-2]), q[-2], k[-2])
    if attn_mask is not None:
        is_typed = attn_mask.is_floating_point() or attn_mask.dtype is dtypes.bool
        if not is_typed or not expands_to(attn_mask._shape, scores):
            raise RuntimeError(
                f"attention: the mask must be bool or floating, and broadcast to {scores}, "
                f"but is {attn_mask.dtype} of shape {attn_mask._shape}"
            )
    scale = max(q[-1], 1) ** -0.5 if scale is None else scale
    dropout = next_key(None) if require_probability(dropout_p) else None, float(dropout_p)
    return dispatch(
        ops.attention, query, key, value, attn_mask, scale, *dropout, causal=bool(is_causal)
    )
