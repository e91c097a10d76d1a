"""Sorting, and the elements at given ranks. A sort is stable, and NaN is the largest value."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from ofjax.core import dtype as dtypes
from ofjax.core.dispatch.checks import provided
from ofjax.core.dispatch.dispatcher import dispatch, dispatch_many
from ofjax.core.size import axis_of
from ofjax.core.tensor.base import TensorBase, require_tensors
from ofjax.functions import return_types
from ofjax.functions.keywords import keywords
from ofjax.functions.reduction import require_elements
from ofjax_ops import sorting as ops
from ofjax_ops.declaration import Op

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


def _sorted(
    input: Tensor, dim: int, descending: bool, count: int | None, index_dtype: dtypes.DType
) -> list[Tensor]:
    require_tensors(input)
    static = {"axis": axis_of(dim, input.ndim), "descending": bool(descending), "count": count}
    return dispatch_many(ops.sort, input, **static, index_dtype=index_dtype.numpy)


@keywords()
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = True
) -> return_types.sort:
    """The elements in order along `dim`, and their indices, which are int32 as in OneFlow.

    >>> flow.tensor([3, 1, 2]).sort().indices
    tensor([1, 2, 0], dtype=oneflow.int32)
    """
    return return_types.sort(*_sorted(input, dim, descending, None, dtypes.int32))


@keywords()
def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = True
) -> Tensor:
    """The int32 indices that would sort the tensor along `dim`."""
    return sort(input, dim, descending).indices


@keywords()
def topk(
    input: Tensor, k: int, dim: int | None = None, largest: bool = True, sorted: bool = True
) -> return_types.topk:
    """The `k` largest or smallest elements along `dim`, the last by default, and their indices."""
    require_tensors(input)
    dim, k = -1 if dim is None else dim, operator.index(k)
    length = (input._shape or (1,))[axis_of(dim, input.ndim)]
    if not 0 <= k <= length:
        raise RuntimeError(
            f"topk: k={k} is out of range for dimension {dim} of shape {input._shape}"
        )
    return return_types.topk(*_sorted(input, dim, largest, k, dtypes.int64))


def _pick(op: Op, input: Tensor, dim: int, keepdim: bool, *rank: int) -> list[Tensor]:
    require_elements(f"the {op.name}", input, dim)
    axis, keepdim = axis_of(dim, input.ndim), bool(keepdim and input.ndim)
    return dispatch_many(op, input, *rank, axis=axis, keepdim=keepdim)


@keywords()
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> return_types.kthvalue:
    """The `k`-th smallest element along `dim`, counted from 1, and its index."""
    require_tensors(input)
    if not 1 <= k <= (input._shape or (1,))[axis_of(dim, input.ndim)]:
        raise RuntimeError(
            f"kthvalue: k={k} is out of range for dimension {dim} of shape {input._shape}"
        )
    return return_types.kthvalue(*_pick(ops.kthvalue, input, dim, keepdim, k - 1))


@keywords()
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle element, or the lower of two; along `dim`, `(values, indices)`.

    >>> flow.tensor([4.0, 1.0, 3.0, 2.0]).median().item()
    2.0
    """
    require_tensors(input)
    if dim is None and not keepdim:
        if not input.numel() and input.is_floating_point():
            return input.mean()
        return _pick(ops.median, input.flatten(), 0, False)[0]
    return return_types.median(*_pick(ops.median, input, -1 if dim is None else dim, keepdim))


@keywords()
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> return_types.mode:
    """The most frequent element along `dim`, or the smallest of several, and its last index."""
    return return_types.mode(*_pick(ops.mode, input, dim, keepdim))


@keywords()
def quantile(
    input: Tensor,
    q: Tensor | float,
    dim: int | None = None,
    keepdim: bool = False,
    interpolation: str = "linear",
    ignore_nan: bool = False,
) -> Tensor:
    """The values below which the fractions `q` of the elements lie. A vector `q` comes first.

    Between two elements, `interpolation` is "linear", "midpoint", "lower", "higher" or "nearest".

    >>> flow.arange(5.0).quantile(flow.tensor([0.125, 0.5])).tolist()
    [0.5, 2.0]
    """
    require_elements("a quantile", input, dim)
    if interpolation not in ops.INTERPOLATIONS:
        raise RuntimeError(
            f"interpolation must be one of {ops.INTERPOLATIONS}, not {interpolation!r}"
        )
    if input.dtype not in (dtypes.float32, dtypes.float64):
        raise RuntimeError(f"quantile needs float32 or float64, not {input.dtype}")
    require_tensors(optional=[None if isinstance(q, int | float) else q])
    if isinstance(q, TensorBase):
        if q.ndim > 1:
            raise RuntimeError(f"q must be a number or a vector, but has shape {q._shape}")
        q = provided((q >= 0) & (q <= 1), q, RuntimeError("q must be in the range [0, 1]"))
    elif not 0 <= q <= 1:
        raise RuntimeError(f"q must be in the range [0, 1], but is {q}")
    rows, axis = (input.flatten(), 0) if dim is None else (input, axis_of(dim, input.ndim))
    result = dispatch(
        ops.quantile, rows, q, axis=axis, interpolation=interpolation, ignore_nan=ignore_nan
    )
    if not keepdim:
        return result
    kept = [1 if dim is None or i == axis else size for i, size in enumerate(input._shape)]
    return result.view((*getattr(q, "shape", ()), *kept))


def nanquantile(
    input: Tensor,
    q: Tensor | float,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """`quantile`, of the elements that are not NaN."""
    return quantile(input, q, dim, keepdim, interpolation, ignore_nan=True)
