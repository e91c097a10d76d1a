"""Shapes, and the arguments that describe shapes and axes."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from ofjax.core.dialect import varies

Shape = tuple[int, ...]
Dims = int | Sequence[int] | None


class Size(tuple[int, ...]):
    """A tensor's shape: a tuple of ints.

    >>> flow.ones(2, 3, 4).shape[1:]
    oneflow.Size([3, 4])
    """

    __slots__ = ()

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        return math.prod(self)

    def __getitem__(self, key: Any) -> Any:
        item = tuple.__getitem__(self, key)
        return Size(item) if type(key) is slice else item

    def __add__(self, other: tuple) -> Size:
        return Size(tuple.__add__(self, other))

    @varies
    def __repr__(self) -> str:
        return f"oneflow.Size({list(self)})"


def integers(arguments: Sequence[Any]) -> tuple[int, ...]:
    """Read `*sizes` or `*dims`: integers given one by one, or as one sequence."""
    if len(arguments) == 1 and type(only := arguments[0]) is not int:
        is_sequence = isinstance(only, (tuple, Sequence)) or getattr(only, "ndim", False)
        arguments = only if is_sequence else arguments
    try:
        return tuple(map(operator.index, arguments))
    except TypeError:
        raise TypeError(f"expected integers, but got {tuple(arguments)!r}") from None


def new_shape(arguments: Sequence[Any]) -> Shape:
    """Read the size of a new tensor."""
    shape = integers(arguments)
    if any(size < 0 for size in shape):
        raise RuntimeError(f"a tensor cannot have a negative size, as in {shape}")
    return shape


def axis_of(dim: int, ndim: int) -> int:
    """The non-negative form of a dimension. A 0-d tensor accepts 0 and -1."""
    ndim = ndim or 1
    if not -ndim <= operator.index(dim) < ndim:
        raise IndexError(
            f"Dimension out of range (expected to be in range of [{-ndim}, {ndim - 1}], "
            f"but got {dim})"
        )
    return operator.index(dim) % ndim


def axes_of(dims: Dims, ndim: int) -> tuple[int, ...]:
    """The distinct axes that `dims` names, in its order. None, or an empty list, means all."""
    if type(dims) is int and ndim:
        return (axis_of(dims, ndim),)
    axes = () if dims is None else tuple(axis_of(dim, ndim) for dim in integers((dims,)))
    if len(set(axes)) < len(axes):
        raise RuntimeError(f"the dimensions {dims} name an axis twice")
    return axes if axes and ndim else tuple(range(ndim))


def broadcast(*shapes: Shape) -> Shape:
    """The shape that all of these broadcast to."""
    if shapes.count(shapes[0]) == len(shapes):
        return tuple(shapes[0])
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if size != 1 and result[axis] not in (1, size):
                raise RuntimeError(
                    f"The size of tensor a ({result[axis]}) must match the size of tensor b "
                    f"({size}) at non-singleton dimension {axis}: the shapes are "
                    + " and ".join(str(tuple(shape)) for shape in shapes if shape)
                )
            result[axis] = result[axis] if size == 1 else size
    return tuple(result)


def expands_to(shape: Shape, target: Shape) -> bool:
    """Whether `shape` broadcasts to exactly `target`."""
    aligned = zip(reversed(shape), reversed(target))
    return len(shape) <= len(target) and all(size in (1, full) for size, full in aligned)
