"""Joining, repeating and rearranging tensors into new ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ofjax.core.autodiff.backward import clone
from ofjax.core.dispatch.checks import provided
from ofjax.core.dispatch.dispatcher import dispatch
from ofjax.core.size import Dims, axes_of, axis_of, integers, new_shape
from ofjax.core.tensor.base import TensorBase, device_of, require_tensors
from ofjax.core.tensor.mutation import inplace
from ofjax.functions.creation import SizeLike, arange, shape_argument
from ofjax.functions.gathering import require_integers
from ofjax.functions.keywords import keywords
from ofjax.functions.searching import searchsorted
from ofjax.functions.views import atleast_1d, atleast_2d, atleast_3d
from ofjax_ops import indexing, shape as ops

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


def _shapes(name: str, tensors: Sequence[Tensor]) -> list[tuple[int, ...]]:
    if not isinstance(tensors, Sequence) or not all(isinstance(t, TensorBase) for t in tensors):
        raise TypeError(f"{name} needs a list or tuple of tensors, but got {tensors!r:.80}")
    if not tensors:
        raise RuntimeError(f"{name} needs at least one tensor")
    return [tensor._shape for tensor in tensors]


@keywords(inputs="tensors")
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along an existing dimension. Tensors of shape `(0,)` are passed over.

    >>> flow.cat([flow.zeros(1, 2), flow.ones(1, 2)]).tolist()
    [[0.0, 0.0], [1.0, 1.0]]
    """
    shapes = _shapes("cat", tensors)
    model = next(filter((0,).__ne__, shapes), (0,))
    axis = axis_of(dim, len(model))
    before, after, parts = model[:axis], model[axis + 1 :], list(tensors)
    for position, shape in enumerate(shapes):
        if shape == (0,) != model:
            parts[position] = parts[position].reshape(*before, 0, *after)
        elif len(shape) != max(len(model), 1) or shape[:axis] + shape[axis + 1 :] != before + after:
            raise RuntimeError(
                f"cat: the shapes {model} and {shape} must have dimension {dim}, and be the same "
                "in every other one"
            )
    return dispatch(ops.cat, *parts, axis=axis)


@keywords(inputs="tensors")
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    shapes = list(dict.fromkeys(_shapes("stack", tensors)))
    if len(shapes) > 1:
        raise RuntimeError(f"stack needs tensors of one shape, but got {shapes[0]} and {shapes[1]}")
    return dispatch(ops.stack, *tensors, axis=axis_of(dim, len(shapes[0]) + 1))


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join side by side: along dimension 1, or 0 for vectors."""
    ranks = [len(shape) for shape in _shapes("hstack", tensors)]
    return cat(atleast_1d(tensors), int(ranks[0] > 1))


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along dimension 0, with vectors as rows."""
    return cat(atleast_2d(tensors))


def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along dimension 2, after `atleast_3d`."""
    return cat(atleast_3d(tensors), 2)


def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along dimension 1, with vectors as columns."""
    shapes = _shapes("column_stack", tensors)
    return cat(
        [t if shape[1:] else t.reshape(t.numel(), 1) for t, shape in zip(tensors, shapes)], 1
    )


def tile(input: Tensor, *counts: SizeLike, dims: SizeLike | None = None) -> Tensor:
    """Repeat the whole tensor the given number of times along each of the last dimensions."""
    return dispatch(ops.tile, input, repeats=shape_argument(counts, dims))


def repeat(input: Tensor, *counts: SizeLike, repeat_shape: SizeLike | None = None) -> Tensor:
    """`tile`, with a count for every dimension."""
    require_tensors(input)
    if len(sizes := shape_argument(counts, repeat_shape)) < input.ndim:
        raise RuntimeError(
            f"repeat needs a count for each dimension of {input._shape}, not {sizes}"
        )
    return tile(input, sizes)


@keywords()
def repeat_interleave(
    input: Tensor, repeats: int | Tensor, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Repeat each slice along `dim`, or each element, where it is.

    A tensor of counts is read, unless `output_size` gives their sum.

    >>> flow.tensor([1, 2]).repeat_interleave(2).tolist()
    [1, 1, 2, 2]
    """
    require_tensors(input, optional=[repeats if np.ndim(repeats) else None])
    source = input.flatten() if dim is None or input.ndim == 0 else input
    axis, shape = axis_of(dim or 0, source.ndim), source._shape
    if not isinstance(repeats, TensorBase):
        counts = new_shape((repeats,))
        if output_size not in (None, counts[0] * shape[axis]):
            raise RuntimeError(f"output_size {output_size} is not {shape[axis]} times {repeats}")
        spread = source.unsqueeze(axis + 1).expand(*shape[: axis + 1], *counts, *shape[axis + 1 :])
        return clone(spread).flatten(axis, axis + 1)
    require_integers("the counts", repeats)
    if repeats._shape not in ((), (1,), (shape[axis],)):
        raise RuntimeError(
            f"repeat_interleave got counts of shape {repeats._shape} for {shape[axis]} slices"
        )
    ends = repeats.expand(shape[axis]).cumsum(0)
    total = repeats.expand(shape[axis]).sum()
    size = max(int(total), 0) if output_size is None else output_size
    problem = RuntimeError(f"repeat_interleave: the counts must be >= 0, and add up to {size}")
    ends = provided((repeats >= 0).all() & (total == size), ends, problem)
    positions = searchsorted(ends, arange(size, device=ends._place.whole), right=True)
    return dispatch(indexing.index, source, positions, axes=(axis,), place=device_of(source))


@keywords()
def flip(input: Tensor, *axes: SizeLike, dims: SizeLike | None = None) -> Tensor:
    """Reverse the order of the elements along the given dimensions."""
    require_tensors(input)
    asked = integers(axes if dims is None else (*axes, dims))
    return dispatch(ops.flip, input, axes=axes_of(asked, input.ndim)) if asked else clone(input)


def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """Turn `k` times by a right angle, from the first of two dimensions towards the second."""
    require_tensors(input)
    first, second = axes_of(dims, input.ndim)
    flipped = flip(input, [(), (second,), (first, second), (first,)][k % 4])
    return flipped.transpose(first, second) if k % 2 else flipped


def roll(input: Tensor, shifts: SizeLike, dims: Dims = None) -> Tensor:
    """Shift the elements round along `dims`, or in the flattened tensor."""
    require_tensors(input)
    if dims is None:
        return roll(input.flatten(), shifts, 0).reshape(input._shape)
    amounts = integers((shifts,))
    axes = tuple(axis_of(dim, input.ndim) for dim in integers((dims,)))
    if len(amounts) != len(axes):
        raise RuntimeError(f"roll needs one shift for each dimension, but got {shifts} and {dims}")
    return dispatch(ops.roll, input, *amounts, axes=axes)


def _triangle(input: Tensor, diagonal: int, lower: bool) -> Tensor:
    require_tensors(input)
    if input.ndim < 2:
        raise RuntimeError(
            f"a triangle needs 2 dimensions or more, but the shape is {input._shape}"
        )
    return dispatch(ops.triangle, input, *integers((diagonal,)), lower=lower)


@keywords()
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zero the elements above a diagonal of the last two dimensions. 0 is the main one."""
    return _triangle(input, diagonal, lower=True)


@keywords()
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zero the elements below a diagonal of the last two dimensions. 0 is the main one."""
    return _triangle(input, diagonal, lower=False)


def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Square matrices, in two new dimensions, with the last dimension's elements on a diagonal."""
    require_tensors(input)
    *batch, length = input._shape or (1,)
    result = input.new_zeros(*batch, length + abs(offset), length + abs(offset))
    result.diagonal(offset, -2, -1)[...] = input
    return result.movedim((-2, -1), (dim1, dim2)).contiguous()


@keywords()
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """A matrix with a vector on a diagonal; or a copy of a matrix's diagonal."""
    require_tensors(input)
    if input.ndim not in (1, 2):
        raise RuntimeError(f"diag needs a vector or a matrix, but got shape {input._shape}")
    return diag_embed(input, diagonal) if input.ndim == 1 else clone(input.diagonal(diagonal))


def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with these along its diagonal, and zeros elsewhere. A vector is a row."""
    _shapes("block_diag", tensors)
    blocks = atleast_2d(list(tensors))
    if any(block.ndim > 2 for block in blocks):
        raise RuntimeError(f"block_diag takes matrices, not {[block._shape for block in blocks]}")
    rows, left, width = [], 0, sum(block._shape[1] for block in blocks)
    for block in blocks:
        height, own = block._shape
        rows.append(
            cat(
                [block.new_zeros(height, left), block, block.new_zeros(height, width - left - own)],
                1,
            )
        )
        left += own
    return cat(rows)


def fill_diagonal_(input: Tensor, fill_value: float) -> Tensor:
    """Set a matrix's main diagonal to one value."""
    require_tensors(input)
    if input.ndim != 2:
        raise RuntimeError(f"fill_diagonal_ needs a matrix, but got shape {input._shape}")
    input.diagonal().fill_(fill_value)
    return input


tril_ = inplace(tril)
triu_ = inplace(triu)
