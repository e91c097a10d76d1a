"""Sorting. It is always stable, and NaN counts as the largest value."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

from ofjax.core import dtype as dtypes
from ofjax.core.dispatch import dispatch_many
from ofjax.core.size import axis_of
from ofjax.core.tensor_base import require_tensors
from ofjax.functions.reduction import ValuesAndIndices
from ofjax_ops import sorting as ops

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


def _sorted(
    input: Tensor, dim: int, descending: bool, count: int | None, index_dtype: dtypes.DType
) -> ValuesAndIndices:
    static = {"axis": axis_of(dim, input.ndim), "descending": bool(descending), "count": count}
    return ValuesAndIndices(
        *dispatch_many(ops.sort, input, **static, index_dtype=index_dtype.numpy)
    )


def sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = True
) -> ValuesAndIndices:
    """The elements in order along `dim`, and their indices, which are int32 as in OneFlow.

    >>> flow.tensor([3, 1, 2]).sort().indices
    tensor([1, 2, 0], dtype=oneflow.int32)
    """
    return _sorted(input, dim, descending, None, dtypes.int32)


def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = True
) -> Tensor:
    """The int32 indices that would sort the tensor along `dim`."""
    return sort(input, dim, descending).indices


def topk(
    input: Tensor, k: int, dim: int | None = None, largest: bool = True, sorted: bool = True
) -> ValuesAndIndices:
    """The `k` largest or smallest elements along `dim`, the last by default, and their indices."""
    require_tensors(input)
    dim, k = -1 if dim is None else dim, operator.index(k)
    length = (input._shape or (1,))[axis_of(dim, input.ndim)]
    if not 0 <= k <= length:
        raise RuntimeError(
            f"topk: k={k} is out of range for dimension {dim} of shape {input._shape}"
        )
    return _sorted(input, dim, largest, k, dtypes.int64)
