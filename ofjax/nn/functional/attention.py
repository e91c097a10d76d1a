"""Attention."""

import math

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.dispatch.autocast import dtypes_agree
from ofjax.core.dispatch.dispatcher import dispatch
from ofjax.core.generator import next_key
from ofjax.core.size import broadcast, expands_to
from ofjax.core.tensor.base import require_tensors
from ofjax.engine.value import Scalar, Value
from ofjax.nn.functional.dropping import require_probability
from ofjax_ops import attention as ops


def dropout_operands(p: float, query: Tensor) -> tuple[Scalar | Value | None, float]:
    """The random key, if one is needed, and the rate."""
    return next_key(None, query._place) if require_probability(p) else None, float(p)


def scale_operand(scale: float | None, width: int) -> float | None:
    """None for the default scale, however it was worked out, as any other costs cuDNN a pass."""
    is_default = scale is None or math.isclose(scale, max(width, 1) ** -0.5, rel_tol=1e-15)
    return None if is_default else float(scale)  # type: ignore[arg-type]


def _for_each_head(query: Tensor, shared: Tensor) -> Tensor:
    """Keys or values, with each head repeated for the query heads that it serves."""
    q, s = query._shape, shared._shape
    if min(len(q), len(s)) < 3 or not s[-3] or q[-3] % s[-3]:
        raise RuntimeError(
            f"attention: with enable_gqa, the heads in dimension -3 of {s} must divide those of "
            f"the query {q}"
        )
    if s[-3] == q[-3]:
        return shared
    return shared.unsqueeze(-3).expand(*s[:-2], q[-3] // s[-3], *s[-2:]).flatten(-4, -3)


def _is_one_token(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> bool:
    """Whether each head has one query, and all those that share keys have the same mask."""
    q, k = query._shape, key._shape
    if not (len(q) == len(k) == 4 and q[2] == 1 and 0 < k[1] < q[1] and q[1] % k[1] == 0):
        return False
    is_mask_shared = mask is None or math.prod(mask._shape[-3:-1]) == 1
    return is_mask_shared and value._shape[:-1] == k[:-1] and query.is_local


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """For each query, the values weighted by a softmax of its scaled products with the keys.

    The shapes are `(..., queries, width)`, `(..., keys, width)` and `(..., keys, any)`. A bool mask
    says which keys a query may see, and a floating one is added to the scores. With `is_causal`,
    query `i` sees the keys up to `i`. The default scale is `width ** -0.5`. With `enable_gqa`,
    keys and values may have fewer heads, in dimension -3, and each serves a run of query heads.

    >>> zeros, values = flow.zeros(2, 1), flow.tensor([[2.0], [4.0]])
    >>> F.scaled_dot_product_attention(zeros, zeros, values, is_causal=True).tolist()
    [[2.0], [3.0]]
    """
    require_tensors(query, key, value, optional=[attn_mask])
    if enable_gqa and not is_causal and _is_one_token(query, key, value, attn_mask):
        # The heads that share keys become one head's queries, which saves copying a whole cache.
        (batch, heads, _, width), groups = query._shape, key._shape[1]
        rows = query.reshape(batch, groups, heads // groups, width)
        mixed = scaled_dot_product_attention(rows, key, value, attn_mask, dropout_p, scale=scale)
        return mixed.reshape(len(mixed), heads, 1, value._shape[-1])
    if enable_gqa:
        key, value = _for_each_head(query, key), _for_each_head(query, value)
    q, k, v = query._shape, key._shape, value._shape
    if min(len(q), len(k), len(v)) < 2 or q[-1] != k[-1] or k[-2] != v[-2]:
        raise RuntimeError(
            f"attention: query {q} and key {k} need one width, and key and value {v} one length"
        )
    if not query.is_floating_point() or not dtypes_agree(query, key, value):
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
    scale = scale_operand(scale, q[-1])
    dropout = dropout_operands(dropout_p, query)
    return dispatch(
        ops.attention, query, key, value, attn_mask, scale, *dropout, causal=bool(is_causal)
    )
