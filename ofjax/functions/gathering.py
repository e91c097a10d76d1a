"""Reading and writing at the positions that a tensor lists."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ofjax.core.checks import checked_indices
from ofjax.core.dispatch import dispatch
from ofjax.core.mutation import inplace
from ofjax.core.size import axis_of
from ofjax.core.tensor_base import TensorBase, require_tensors
from ofjax.engine.value import Scalar, Value
from ofjax.functions.views import broadcast_tensors
from ofjax_ops import indexing as ops

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


def require_integers(name: str, indices: Tensor) -> None:
    """Refuse a tensor that cannot hold indices or labels."""
    require_tensors(indices)
    if not indices.dtype.is_integer:
        raise RuntimeError(f"{name} must be integers, but got {indices.dtype}. Use .long().")


def _indices(name: str, input: Tensor, axis: int, index: Tensor) -> Value:
    require_tensors(input)
    require_integers(f"{name}'s indices", index)
    size = (input._shape or (1,))[axis]
    message = f"{name}: index {{}} is out of bounds for dimension {axis} with size {size}"
    return checked_indices(index, 0, size, message)


def _require_within(name: str, index: Tensor, other: Tensor, free_axis: int | None) -> None:
    require_tensors(index, other)
    inner, outer = index._shape or (1,), other._shape or (1,)
    fits = [axis == free_axis or i <= o for axis, (i, o) in enumerate(zip(inner, outer))]
    if len(inner) != len(outer) or not all(fits):
        raise RuntimeError(
            f"{name}: an index of shape {index._shape} does not fit in a tensor of shape "
            f"{other._shape}. It needs as many dimensions, and no larger sizes."
        )


def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """For each position of `index`, the input's element there, but at that index along `dim`.

    >>> flow.tensor([[1, 2], [3, 4]]).gather(1, flow.tensor([[1], [0]])).tolist()
    [[2], [3]]
    """
    axis = axis_of(dim, input.ndim)
    _require_within("gather", index, input, axis)
    return dispatch(ops.gather, input, _indices("gather", input, axis, index), axis=axis)


def _scatter(input: Tensor, dim: int, index: Tensor, src: Tensor | Scalar, add: bool) -> Tensor:
    axis = axis_of(dim, input.ndim)
    _require_within("scatter", index, input, axis)
    if isinstance(src, TensorBase):
        _require_within("scatter", index, src, None)
        if src.dtype is not input.dtype:
            raise RuntimeError(f"scatter: src is {src.dtype}, but the input is {input.dtype}")
    return dispatch(
        ops.scatter, input, _indices("scatter", input, axis, index), src, axis=axis, add=add
    )


def scatter(
    input: Tensor, dim: int, index: Tensor, src: Tensor | Scalar, *, reduce: str | None = None
) -> Tensor:
    """The input, with `src` put where `gather` would read: written over, or by "add" added."""
    if reduce not in (None, "add"):
        raise ValueError(f"scatter: reduce must be None or 'add', not {reduce!r}")
    return _scatter(input, dim, index, src, add=reduce == "add")


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """The input, with `src` added at the positions that `gather` would read."""
    return _scatter(input, dim, index, src, add=True)


def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The slices along `dim` that the vector `index` lists."""
    require_tensors(input, index)
    if index.ndim > 1 or input.ndim == 0:
        raise IndexError(
            f"index_select cannot take an index of shape {index._shape} into shape {input._shape}: "
            "the index must be a vector, and the input not a scalar"
        )
    axis = axis_of(dim, input.ndim)
    indices = _indices("index_select", input, axis, index.reshape(-1))
    return dispatch(ops.index, input, indices, axes=(axis,))


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """The elements at which the mask holds, as a vector. This reads the mask."""
    input, mask = broadcast_tensors(input, mask)
    return input.reshape(-1)[mask.reshape(-1).bool()]


scatter_ = inplace(scatter)
scatter_add_ = inplace(scatter_add)
