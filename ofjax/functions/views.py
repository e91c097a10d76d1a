"""Views: tensors that show another's elements differently. A write to one shows in all."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ofjax.core.backward import clone
from ofjax.core.size import Dims, axes_of, axis_of, broadcast, expands_to, integers
from ofjax.core.tensor_base import geometry, make_view, require_tensors
from ofjax.functions.creation import SizeLike

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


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


def is_contiguous(input: Tensor) -> bool:
    """Whether the elements follow each other in the storage, in row-major order."""
    return input._view is None or input._view.is_contiguous


def contiguous(input: Tensor) -> Tensor:
    """The tensor itself if it is contiguous, and otherwise a copy."""
    return input if is_contiguous(input) else clone(input)


def _target_shape(input: Tensor, sizes: Sequence[SizeLike]) -> tuple[int, ...]:
    asked, count = integers(sizes), numel(input)
    known = math.prod(size for size in asked if size != -1)
    shape = tuple(count // known if size == -1 and known else size for size in asked)
    if asked.count(-1) > 1 or min(shape, default=0) < 0 or math.prod(shape) != count:
        raise RuntimeError(
            f"shape '{asked}' is invalid for input of size {count}, with shape {input._shape}"
        )
    return shape


def view(input: Tensor, *shape: SizeLike) -> Tensor:
    """The same elements in another shape, in which one size may be -1. It never copies.

    >>> base = flow.zeros(2, 2)
    >>> base.view(-1)[3] = 1
    >>> base.tolist()
    [[0.0, 0.0], [0.0, 1.0]]
    """
    target = _target_shape(input, shape)
    reshaped = geometry(input).reshape(target)
    if reshaped is None:
        raise RuntimeError(
            f"view size is not compatible with input tensor's size and stride: {target} cannot "
            f"show a tensor of shape {input._shape} and strides {stride(input)}. Use .reshape(...)."
        )
    return make_view(input, reshaped)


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


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the dimensions from `start_dim` to `end_dim`, both included."""
    require_tensors(input)
    shape, start, end = input._shape, axis_of(start_dim, input.ndim), axis_of(end_dim, input.ndim)
    if start > end:
        raise RuntimeError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    return reshape(input, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one dimension into several, of which one size may be -1."""
    axis, _ = _sized_axis("unflatten", input, dim)
    return view(input, (*input._shape[:axis], *sizes, *input._shape[axis + 1 :]))


def squeeze(input: Tensor, dim: Dims = None) -> Tensor:
    """Drop the dimensions of size 1: all of them, or those among `dim`."""
    return make_view(input, geometry(input).squeeze(axes_of(dim, input.ndim)))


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


def transpose(input: Tensor, dim0: SizeLike, dim1: int | None = None) -> Tensor:
    """Swap two dimensions. Given one list instead, as OneFlow allows, this is `permute`."""
    if dim1 is None:
        return permute(input, dim0)
    first, second = (axis_of(dim, input.ndim) for dim in integers((dim0, dim1)))
    swapped = {first: second, second: first}
    order = tuple([swapped.get(axis, axis) for axis in range(input.ndim)])
    return make_view(input, geometry(input).permute(order))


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
    if input.ndim > 2:
        raise RuntimeError(f"t() takes at most 2 dimensions, but the shape is {input._shape}")
    return reverse_dimensions(input)


def reverse_dimensions(input: Tensor) -> Tensor:
    """The tensor with its dimensions in reverse order."""
    return permute(input, range(input.ndim)[::-1])


def expand(input: Tensor, *sizes: SizeLike) -> Tensor:
    """Repeat along dimensions of size 1, and new ones in front, with no copy. -1 keeps a size."""
    asked = integers(sizes)
    current = (-1,) * (len(asked) - input.ndim) + input._shape
    shape = tuple(old if new == -1 else new for old, new in zip(current, asked))
    if min(shape, default=0) < 0 or not expands_to(input._shape, shape):
        raise RuntimeError(
            f"cannot expand shape {input._shape} to {asked}: only sizes of 1 can change"
        )
    start = geometry(input)
    return make_view(input, start if shape == input._shape else start.expand(shape))


def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """`expand`, to the shape of another tensor."""
    return expand(input, other._shape)


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Each tensor, expanded to the shape that all of them broadcast to."""
    require_tensors(*tensors)
    shape = broadcast(*[tensor._shape for tensor in tensors])
    return tuple(expand(tensor, shape) for tensor in tensors)


def meshgrid(*tensors: Any, indexing: str = "ij") -> tuple[Tensor, ...]:
    """Each vector, expanded along the dimensions of the others. "xy" swaps the first two."""
    vectors = tensors[0] if len(tensors) == 1 and isinstance(tensors[0], list | tuple) else tensors
    require_tensors(*vectors)
    if indexing not in ("ij", "xy") or not vectors or any(vector.ndim > 1 for vector in vectors):
        shapes = [vector._shape for vector in vectors]
        raise RuntimeError(
            f"meshgrid needs vectors and 'ij' or 'xy', not {shapes} and {indexing!r}"
        )
    trailing = range(len(vectors) - 1, -1, -1)
    grids = broadcast_tensors(*[v.reshape(v.numel(), *(1,) * n) for v, n in zip(vectors, trailing)])
    return tuple(swapaxes(g, 0, 1) for g in grids) if indexing == "xy" and len(grids) > 1 else grids


def _sized_axis(name: str, input: Tensor, dim: int) -> tuple[int, int]:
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


def select(input: Tensor, dim: int, index: int) -> Tensor:
    """The slice at one index along `dim`, without that dimension."""
    axis, length = _sized_axis("select", input, dim)
    position = position_in(operator.index(index), length, dim)
    return make_view(input, geometry(input).select(axis, position))


def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """`length` slices along `dim`, from `start` on."""
    axis, full = _sized_axis("narrow", input, dim)
    start, length = integers((start, length))
    if not -full <= start <= full:
        raise IndexError(f"narrow: start {start} is out of range for a dimension of size {full}")
    start += full if start < 0 else 0
    if not 0 <= length <= full - start:
        raise RuntimeError(f"narrow: {length} slices from {start} do not fit in size {full}")
    return make_view(input, geometry(input).slice(axis, start, length))


def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Every slice along `dim`."""
    return tuple(select(input, dim, index) for index in range(size(input, dim)))


def split(input: Tensor, split_size_or_sections: SizeLike, dim: int = 0) -> tuple[Tensor, ...]:
    """Cut along `dim` into pieces of the given sizes, or of one size and a shorter last piece.

    >>> [piece.tolist() for piece in flow.arange(5).split(2)]
    [[0, 1], [2, 3], [4]]
    """
    _, full = _sized_axis("split", input, dim)
    sizes = integers((split_size_or_sections,))
    if not isinstance(split_size_or_sections, Sequence) and sizes[0] > 0:
        sizes = tuple(min(sizes[0], full - start) for start in range(0, full or 1, sizes[0]))
    if sum(sizes) != full or min(sizes, default=0) < 0:
        raise RuntimeError(
            f"cannot split dimension {dim} of shape {input._shape} by {split_size_or_sections}"
        )
    ends = itertools.accumulate(sizes)
    return tuple(narrow(input, dim, end - length, length) for end, length in zip(ends, sizes))


def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Cut along `dim` into at most `chunks` pieces, all of one size but for the last."""
    if chunks < 1:
        raise RuntimeError(f"chunk needs at least 1 chunk, but got {chunks}")
    _, full = _sized_axis("chunk", input, dim)
    return split(input, -(-full // chunks) if full else [0] * chunks, dim)
