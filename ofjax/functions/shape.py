"""Joining, repeating and rearranging tensors into new ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ofjax.core.backward import clone
from ofjax.core.dispatch import dispatch
from ofjax.core.mutation import inplace
from ofjax.core.size import Dims, axes_of, axis_of, integers, new_shape
from ofjax.core.tensor_base import TensorBase, require_tensors
from ofjax.functions.creation import SizeLike, tensor
from ofjax_ops import shape as ops

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


def _shapes(name: str, tensors: Sequence[Tensor]) -> list[tuple[int, ...]]:
    if not isinstance(tensors, Sequence) or not all(isinstance(t, TensorBase) for t in tensors):
        raise TypeError(f"{name} needs a list or tuple of tensors, but got {tensors!r:.80}")
    if not tensors:
        raise RuntimeError(f"{name} needs at least one tensor")
    return [tensor._shape for tensor in tensors]


def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along an existing dimension. Tensors of shape `(0,)` are passed over.

    >>> flow.cat([flow.zeros(1, 2), flow.ones(1, 2)]).tolist()
    [[0.0, 0.0], [1.0, 1.0]]
    """
    shapes = _shapes("cat", tensors)
    model = next((shape for shape in shapes if shape != (0,)), (0,))
    axis = axis_of(dim, len(model))
    before, after = model[:axis], model[axis + 1 :]
    parts = [t.reshape(*before, 0, *after) if t._shape == (0,) != model else t for t in tensors]
    for part in parts:
        shape = part._shape
        if not shape or (len(shape), shape[:axis], shape[axis + 1 :]) != (
            len(model),
            before,
            after,
        ):
            raise RuntimeError(
                f"cat: the shapes {model} and {shape} must have dimension {dim}, and be the same "
                "in every other one"
            )
    return dispatch(ops.cat, *parts, axis=axis)


def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    shapes = list(dict.fromkeys(_shapes("stack", tensors)))
    if len(shapes) > 1:
        raise RuntimeError(f"stack needs tensors of one shape, but got {shapes[0]} and {shapes[1]}")
    return dispatch(ops.stack, *tensors, axis=axis_of(dim, len(shapes[0]) + 1))


def tile(input: Tensor, *dims: SizeLike) -> Tensor:
    """Repeat the whole tensor the given number of times along each of the last dimensions."""
    return dispatch(ops.tile, input, repeats=new_shape(dims))


def repeat(input: Tensor, *sizes: SizeLike) -> Tensor:
    """`tile`, with a count for every dimension."""
    if len(integers(sizes)) < input.ndim:
        raise RuntimeError(
            f"repeat needs a count for each dimension of {input._shape}, not {sizes}"
        )
    return tile(input, *sizes)


def repeat_interleave(input: Tensor, repeats: int | Tensor, dim: int | None = None) -> Tensor:
    """Repeat each slice along `dim`, or each element, where it is. A tensor of counts is read.

    >>> flow.tensor([1, 2]).repeat_interleave(2).tolist()
    [1, 1, 2, 2]
    """
    require_tensors(input, optional=[repeats if np.ndim(repeats) else None])
    source = input.flatten() if dim is None or input.ndim == 0 else input
    axis, shape = axis_of(dim or 0, source.ndim), source._shape
    counts = new_shape((repeats.tolist() if isinstance(repeats, TensorBase) else repeats,))
    if len(counts) == 1:
        spread = source.unsqueeze(axis + 1).expand(*shape[: axis + 1], *counts, *shape[axis + 1 :])
        return clone(spread).flatten(axis, axis + 1)
    if len(counts) != shape[axis]:
        raise RuntimeError(f"repeat_interleave got {len(counts)} counts for {shape[axis]} slices")
    return source.index_select(
        axis, tensor(np.arange(len(counts)).repeat(counts), device=input.device)
    )


def flip(input: Tensor, *axes: SizeLike, dims: SizeLike | None = None) -> Tensor:
    """Reverse the order of the elements along the given dimensions."""
    asked = integers(axes if dims is None else (*axes, dims))
    return dispatch(ops.flip, input, axes=axes_of(asked, input.ndim)) if asked else clone(input)


def roll(input: Tensor, shifts: SizeLike, dims: Dims = None) -> Tensor:
    """Shift the elements round along `dims`, or in the flattened tensor."""
    if dims is None:
        return roll(input.flatten(), shifts, 0).reshape(input._shape)
    amounts = integers((shifts,))
    axes = tuple(axis_of(dim, input.ndim) for dim in integers((dims,)))
    if len(amounts) != len(axes):
        raise RuntimeError(f"roll needs one shift for each dimension, but got {shifts} and {dims}")
    return dispatch(ops.roll, input, *amounts, axes=axes)


def _triangle(input: Tensor, diagonal: int, lower: bool) -> Tensor:
    if input.ndim < 2:
        raise RuntimeError(
            f"a triangle needs 2 dimensions or more, but the shape is {input._shape}"
        )
    return dispatch(ops.triangle, input, *integers((diagonal,)), lower=lower)


def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zero the elements above a diagonal of the last two dimensions. 0 is the main one."""
    return _triangle(input, diagonal, lower=True)


def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zero the elements below a diagonal of the last two dimensions. 0 is the main one."""
    return _triangle(input, diagonal, lower=False)


tril_ = inplace(tril)
triu_ = inplace(triu)
