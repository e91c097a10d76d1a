"""Views: tensors that show another's elements differently. A write to one shows in all."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ofjax.core.autodiff.backward import clone
from ofjax.core.dispatch.dispatcher import dispatch
from ofjax.core.dtype import DType
from ofjax.core.layout import MemoryFormat
from ofjax.core.size import Dims, axes_of, axis_of, integers
from ofjax.core.tensor.base import geometry, make_view, require_tensors
from ofjax.functions.creation import SizeLike
from ofjax.functions.keywords import keywords
from ofjax_ops import shape as ops

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


@keywords(idx="dim")
def size(input: Tensor, dim: int | None = None) -> Any:
    """The shape, or the size of one dimension."""
    require_tensors(input)
    if dim is not None and input.ndim == 0:
        raise IndexError(f"a 0-d tensor has no dimension {dim}")
    return input.shape if dim is None else input._shape[axis_of(dim, input.ndim)]


def numel(input: Tensor) -> int:
    """The number of elements."""
    require_tensors(input)
    return math.prod(input._shape)


def stride(input: Tensor, dim: int | None = None) -> Any:
    """How many elements of the storage one step along each dimension, or along `dim`, skips."""
    strides = geometry(input).strides
    return strides if dim is None else strides[axis_of(dim, input.ndim)]


def storage_offset(input: Tensor) -> int:
    """The position of the first element in the storage."""
    return geometry(input).offset


def is_contiguous(input: Tensor, memory_format: MemoryFormat | None = None) -> bool:
    """Whether the elements follow each other in the storage: in row-major order, by default."""
    require_tensors(input)
    if memory_format is MemoryFormat.channels_last:
        return input.ndim == 4 and geometry(input).permute((0, 2, 3, 1)).is_contiguous
    return input._view is None or input._view.is_contiguous


@keywords("memory_format")
def contiguous(input: Tensor) -> Tensor:
    """The tensor itself if it is contiguous, and otherwise a copy."""
    return input if is_contiguous(input) else clone(input)


def _target_shape(input: Tensor, sizes: Sequence[SizeLike]) -> tuple[int, ...]:
    require_tensors(input)
    return _filled_in(integers(sizes), input._shape)


@lru_cache(maxsize=1024)
def _filled_in(asked: tuple[int, ...], own: tuple[int, ...]) -> tuple[int, ...]:
    count, known = math.prod(own), math.prod(size for size in asked if size != -1)
    shape = tuple(count // known if size == -1 and known else size for size in asked)
    if asked.count(-1) > 1 or min(shape, default=0) < 0 or math.prod(shape) != count:
        raise RuntimeError(
            f"shape '{asked}' is invalid for input of size {count}, with shape {own}"
        )
    return shape


def view(input: Tensor, *shape: Any, dtype: DType | None = None) -> Tensor:
    """The same elements in another shape, in which one size may be -1. It never copies.

    Given a dtype instead, it reads the same bytes as that dtype, and the result is a copy. So is
    that of a permuted global tensor, which in OneFlow is contiguous.

    >>> base = flow.zeros(2, 2)
    >>> base.view(-1)[3] = 1
    >>> base.tolist()
    [[0.0, 0.0], [0.0, 1.0]]
    """
    if dtype is not None:
        shape = (*shape, dtype)
    if len(shape) == 1 and isinstance(shape[0], DType):
        return _reinterpret(input, shape[0])
    target = _target_shape(input, shape)
    reshaped = geometry(input).reshape(target)
    if reshaped is None and input.is_global:
        return reshape(input, target)
    if reshaped is None:
        raise RuntimeError(
            f"view size is not compatible with input tensor's size and stride: {target} cannot "
            f"show a tensor of shape {input._shape} and strides {stride(input)}. Use .reshape(...)."
        )
    return make_view(input, reshaped)


def _reinterpret(input: Tensor, dtype: DType) -> Tensor:
    row = input.dtype.itemsize * math.prod(input._shape[-1:])
    if row % dtype.itemsize or (input.ndim == 0 and row != dtype.itemsize):
        raise RuntimeError(f"a {input.dtype} tensor of shape {input._shape} is no whole {dtype}s")
    if dtype is input.dtype:
        return input.detach()
    return dispatch(ops.reinterpret, input.detach(), dtype=dtype.numpy)


@keywords()
def reshape(input: Tensor, *sizes: SizeLike, shape: SizeLike | None = None) -> Tensor:
    """The same elements in another shape: a `view` where that is possible, and otherwise a copy."""
    target = _target_shape(input, sizes if shape is None else (*sizes, shape))
    reshaped = geometry(input).reshape(target)
    return view(clone(input), target) if reshaped is None else make_view(input, reshaped)


def view_as(input: Tensor, other: Tensor) -> Tensor:
    """`view`, in the shape of another tensor."""
    return view(input, other._shape)


def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """`reshape`, to the shape of another tensor."""
    return reshape(input, other._shape)


def ravel(input: Tensor) -> Tensor:
    """The elements as a contiguous vector."""
    return reshape(contiguous(input), -1)


@keywords()
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the dimensions from `start_dim` to `end_dim`, both included."""
    require_tensors(input)
    shape, start, end = input._shape, axis_of(start_dim, input.ndim), axis_of(end_dim, input.ndim)
    if start > end:
        raise RuntimeError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    return reshape(input, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one dimension into several, of which one size may be -1."""
    axis, _ = sized_axis("unflatten", input, dim)
    return view(input, (*input._shape[:axis], *sizes, *input._shape[axis + 1 :]))


@keywords()
def squeeze(input: Tensor, dim: Dims = None) -> Tensor:
    """Drop the dimensions of size 1: all of them, or those among `dim`."""
    return make_view(input, geometry(input).squeeze(axes_of(dim, input.ndim)))


@keywords()
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Insert a dimension of size 1 at `dim`."""
    return make_view(input, geometry(input).unsqueeze(axis_of(dim, input.ndim + 1)))


def permute(input: Tensor, *axes: SizeLike, dims: SizeLike | None = None) -> Tensor:
    """Reorder the dimensions: the result's dimension `i` is the input's `dims[i]`."""
    asked = integers(axes if dims is None else (*axes, dims))
    order = tuple(axis_of(dim, input.ndim) for dim in asked)
    if sorted(order) != list(range(input.ndim)):
        raise RuntimeError(f"permute: {asked} does not name each dimension of {input._shape} once")
    return make_view(input, geometry(input).permute(order))


@keywords(perm="dim0")
def transpose(input: Tensor, dim0: SizeLike, dim1: int | None = None) -> Tensor:
    """Swap two dimensions. Given one list instead, as OneFlow allows, this is `permute`."""
    if dim1 is None:
        return permute(input, dim0)
    whole = geometry(input)
    return make_view(input, whole.permute(_swapped(len(whole.shape), *integers((dim0, dim1)))))


@lru_cache(maxsize=256)
def _swapped(ndim: int, dim0: int, dim1: int) -> tuple[int, ...]:
    first, second = axis_of(dim0, ndim), axis_of(dim1, ndim)
    return tuple({first: second, second: first}.get(axis, axis) for axis in range(ndim))


@keywords(axis0="dim0", axis1="dim1")
def swapaxes(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swap two dimensions."""
    return transpose(input, dim0, dim1)


def movedim(input: Tensor, source: SizeLike, destination: SizeLike) -> Tensor:
    """Move dimensions to new positions. The others keep their order."""
    require_tensors(input)
    moved, places = integers((source,)), integers((destination,))
    if len(moved) != len(places):
        raise RuntimeError(f"movedim needs one destination for each of {source}, not {destination}")
    pairs = dict(zip(axes_of(places, input.ndim), axes_of(moved, input.ndim)))
    others = (axis for axis in range(input.ndim) if axis not in pairs.values())
    return permute(input, [pairs[i] if i in pairs else next(others) for i in range(input.ndim)])


def t(input: Tensor) -> Tensor:
    """The transpose of a matrix. A vector or a scalar stays as it is."""
    require_tensors(input)
    if input.ndim > 2:
        raise RuntimeError(f"t() takes at most 2 dimensions, but the shape is {input._shape}")
    return reverse_dimensions(input)


def reverse_dimensions(input: Tensor) -> Tensor:
    """The tensor with its dimensions in reverse order."""
    return permute(input, range(input.ndim)[::-1])


def matrix_transpose(input: Tensor) -> Tensor:
    """The tensor with its last two dimensions swapped."""
    return transpose(input, -2, -1)


def _at_least(ndim: int, tensors: tuple) -> Any:
    def padded(input: Tensor) -> Tensor:
        require_tensors(input)
        shape = (1,) * (min(ndim, 2) - input.ndim) + input._shape
        return input if input.ndim >= ndim else view(input, shape + (1,) * (ndim - len(shape)))

    given = tensors[0] if len(tensors) == 1 else tensors
    return tuple(map(padded, given)) if isinstance(given, list | tuple) else padded(given)


def atleast_1d(*tensors: Any) -> Any:
    """A tensor, or each of several, with a scalar made a vector."""
    return _at_least(1, tensors)


def atleast_2d(*tensors: Any) -> Any:
    """A tensor, or each of several, with dimensions of size 1 in front until it has two."""
    return _at_least(2, tensors)


def atleast_3d(*tensors: Any) -> Any:
    """`atleast_2d`, and then a last dimension of size 1 for a matrix."""
    return _at_least(3, tensors)


def sized_axis(name: str, input: Tensor, dim: int) -> tuple[int, int]:
    """The axis that `dim` names, and its size."""
    require_tensors(input)
    if input.ndim == 0:
        raise RuntimeError(f"{name} cannot be applied to a 0-d tensor")
    axis = axis_of(dim, input.ndim)
    return axis, input._shape[axis]


def position_in(index: int, length: int, dim: int) -> int:
    """The non-negative form of an index into a dimension."""
    if not -length <= index < length:
        raise IndexError(f"Index {index} is out of bounds for dimension {dim} with size {length}")
    return index % length
