"""Multi-head attention, with its projections."""

import math
from collections.abc import Sequence

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.dispatch.dispatcher import dispatch_many
from ofjax.core.size import Shape
from ofjax.core.tensor.base import require_tensors
from ofjax.nn.functional.attention import dropout_operands
from ofjax.nn.functional.dense import linear
from ofjax.nn.functional.padding import pad
from ofjax_ops import attention as ops


def project(
    inputs: tuple[Tensor, Tensor, Tensor],
    weight: Tensor | None,
    separate_weights: Sequence[Tensor | None],
    bias: Tensor | None,
) -> list[Tensor]:
    """The queries, keys and values after one joint `weight`, or without it, each after its own."""
    require_tensors(optional=[weight, bias])
    query, key, value = inputs
    if weight is not None and query is key is value:
        return list(linear(query, weight, bias).chunk(3, -1))
    weights: Sequence = separate_weights if weight is None else weight.chunk(3)
    biases = (None,) * 3 if bias is None else bias.chunk(3)
    return list(map(linear, inputs, weights, biases))


def appended(trained: Tensor | None, add_zero_attn: bool, like: Tensor) -> Tensor | None:
    """The keys, or the values, that are appended to every sequence."""
    if trained is None:
        return like.new_zeros(1, like._shape[-1]) if add_zero_attn else None
    return pad(trained[0], (0, 0, 0, 1)) if add_zero_attn else trained[0]


def _check_mask(name: str, mask: Tensor | None, *shapes: Shape) -> None:
    if mask is None:
        return
    require_tensors(mask)
    if not (mask.is_floating_point() or mask.dtype is dtypes.bool) or mask._shape not in shapes:
        raise RuntimeError(
            f"{name} must be bool or floating, and of shape {' or '.join(map(str, shapes))}, but "
            f"is {mask.dtype} of shape {mask._shape}"
        )


def attend_by_heads(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    extras: tuple[Tensor | None, Tensor | None],
    attn_mask: Tensor | None,
    key_padding_mask: Tensor | None,
    *,
    heads: int,
    dropout_p: float,
    batch_first: bool,
    is_causal: bool,
    need_weights: bool,
    average_weights: bool,
) -> tuple[Tensor, Tensor | None]:
    """`MultiheadAttention` between its projections: the result, and perhaps the weights.

    `extras` are keys and values, both `(count, width)` or both None, that every query sees.
    """
    q, k = query._shape, key._shape
    axis = int(batch_first and len(q) == 3)
    batch = q[:axis] + q[axis + 1 : -1]
    is_ranked = len(q) == len(k) and len(q) in (2, 3)
    if not is_ranked or k != value._shape or k[:axis] + k[axis + 1 : -1] != batch:
        raise RuntimeError(
            f"attention: query {q}, key {k} and value {value._shape} need one batch size or no "
            f"batch, with {batch_first=}, and key and value one length"
        )
    pairs = q[axis], k[axis]
    _check_mask("attn_mask", attn_mask, pairs, (math.prod(batch) * heads, *pairs))
    _check_mask("key_padding_mask", key_padding_mask, (*batch, k[axis]))
    mixed, *weights = dispatch_many(
        ops.multi_head_attention,
        *(
            query,
            key,
            value,
            *extras,
            attn_mask,
            key_padding_mask,
            *dropout_operands(dropout_p, query),
        ),
        heads=heads,
        time_axis=axis,
        causal=bool(is_causal),
        with_weights=bool(need_weights),
    )
    if not weights:
        return mixed, None
    return mixed, weights[0].mean(-3) if average_weights else weights[0]


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """A call of `nn.MultiheadAttention` with these parameters, on `(time, [batch,] features)`.

    `static_k` and `static_v` are `(batch * heads, keys, width)`, and replace the projected ones.

    >>> x, into, out = flow.ones(5, 3, 4), flow.ones(12, 4), flow.eye(4)
    >>> options = None, None, None, False, 0.0
    >>> F.multi_head_attention_forward(x, x, x, 4, 2, into, *options, out, None)[1].shape
    oneflow.Size([3, 5, 5])
    """
    require_tensors(query, key, value, optional=[bias_k, bias_v, static_k, static_v])
    if query._shape[-1:] != (embed_dim_to_check,) or embed_dim_to_check % num_heads:
        raise RuntimeError(
            f"attention: query {query._shape} must have {embed_dim_to_check} features, which "
            f"divide into {num_heads} heads"
        )
    if (bias_k is None) != (bias_v is None):
        raise ValueError("attention needs both bias_k and bias_v, or neither")
    joint = None if use_separate_proj_weight else in_proj_weight
    separate = q_proj_weight, k_proj_weight, v_proj_weight
    query, key, value = project((query, key, value), joint, separate, in_proj_bias)
    key, value = (
        x if static is None else static.transpose(0, 1).reshape(-1, *query._shape[1:])
        for x, static in ((key, static_k), (value, static_v))
    )
    mixed, weights = attend_by_heads(
        query,
        key,
        value,
        (appended(bias_k, add_zero_attn, key), appended(bias_v, add_zero_attn, value)),
        attn_mask,
        key_padding_mask,
        heads=num_heads,
        dropout_p=dropout_p if training else 0.0,
        batch_first=False,
        is_causal=is_causal,
        need_weights=need_weights,
        average_weights=average_attn_weights,
    )
    return linear(mixed, out_proj_weight, out_proj_bias), weights
