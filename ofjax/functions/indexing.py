"""`tensor[key]` and `tensor[key] = value`.

Integers, slices, `None` and `...` make a view. Tensors, lists and masks then gather from that view.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ofjax.core import dtype as dtypes
from ofjax.core.context import context
from ofjax.core.dispatch.checks import checked_indices
from ofjax.core.dispatch.dispatcher import (
    dispatch,
    dispatch_selection,
    read,
    value_of,
)
from ofjax.core.size import broadcast, expands_to
from ofjax.core.tensor.base import TensorBase, device_of, geometry, make_view, require_tensors, wrap
from ofjax.core.tensor.mutation import assign, inplace
from ofjax.engine.place import CPU, GlobalLayout, Location
from ofjax.engine.queue import LOCK
from ofjax.engine.value import Value
from ofjax.functions.conversion import set_elements, shape_of
from ofjax.functions.creation import tensor
from ofjax.functions.global_tensors import placed
from ofjax.functions.views import position_in
from ofjax_ops import indexing as ops, logic

if TYPE_CHECKING:
    from ofjax._tensor import Tensor

_MASK_DTYPES = (dtypes.bool, dtypes.uint8)


class _Index(NamedTuple):
    """An index tensor or a mask, with its first axis in the view and in the indexed tensor."""

    tensor: Tensor
    axis: int
    dim: int


def nonzero(input: Tensor, as_tuple: bool = False) -> Any:
    """The index of each element that is not zero: as rows, or as one tensor for each dimension.

    The result's shape depends on the values, so this reads them.
    """
    require_tensors(input)
    elements = read(input, for_every_rank=True) != 0
    if as_tuple:
        return tuple(
            tensor(i, device=input._place.whole) for i in np.atleast_1d(elements).nonzero()
        )
    return tensor(np.argwhere(elements), device=input._place.whole)


def _read_item(item: Any, place: Location | None) -> Any:
    """One item of a key as an int, a bool, a slice, None, Ellipsis or a tensor.

    As in OneFlow, a local index for a global tensor is taken to be the same on every rank.
    """
    if item is None or item is Ellipsis or isinstance(item, (int, slice)):
        return item
    if isinstance(item, list | tuple | range):
        item = tensor(item, None if len(item) else dtypes.int64, CPU)
    elif isinstance(item, np.ndarray | np.generic):
        if item.ndim == 0 and item.dtype.kind in "iub":
            return item.item()
        item = tensor(np.asarray(item), device=CPU)
    if not isinstance(item, TensorBase) or item.dtype.is_inexact:
        raise IndexError(
            "an index must be an integer, a slice, None, ..., or integers or booleans in a list or "
            f"tensor, but got {getattr(item, 'dtype', item)!r}"
        )
    if item.ndim == 0 and item.dtype in _MASK_DTYPES:
        return bool(read(item, for_every_rank=True))
    # A 0-d tensor acts as an int. In a Graph it cannot be read, and stays a tensor.
    if item.ndim == 0 and context.capture is None:
        return int(read(item, for_every_rank=True))
    return placed(item, place.whole) if isinstance(place, GlobalLayout) and item.is_local else item  # type: ignore


def _dimensions_used(item: Any) -> int:
    if isinstance(item, TensorBase):
        return item.ndim if item.dtype in _MASK_DTYPES else 1
    return int(not (item is None or item is Ellipsis or isinstance(item, bool)))


def _parse(input: Tensor, key: Any) -> tuple[Tensor, list[_Index]]:
    """Apply the basic items of a key. Returns the view, and the tensors that index it."""
    if type(key) is int and (shape := input._shape):  # Loops over rows do little else.
        return make_view(input, geometry(input).select(0, position_in(key, shape[0], 0))), []
    if isinstance(key, list) and len(key) < 32 and any(map(_marks_a_tuple, key)):
        key = tuple(key)
    place = input._storage.value.spec.place
    items = [_read_item(item, place) for item in (key if isinstance(key, tuple) else (key,))]
    counts = list(map(_dimensions_used, items))
    spare = input.ndim - sum(counts)
    if spare < 0:
        raise IndexError(f"Too many indices for tensor of dimension {input.ndim}: {input._shape}")
    if len([item for item in items if item is Ellipsis]) > 1:
        raise IndexError("an index can have only one ellipsis ('...')")
    view, indices, axis, dim = geometry(input), [], 0, 0
    for item, count in zip(items, counts):
        used = kept = spare if item is Ellipsis else count
        if item is None or isinstance(item, bool):
            view, kept = view.unsqueeze(axis).slice(axis, 0, int(item is not False)), 1
        elif isinstance(item, int):
            view, kept = view.select(axis, position_in(item, view.shape[axis], dim)), 0
        elif isinstance(item, slice):
            if item.step is not None and operator.index(item.step) <= 0:
                raise RuntimeError(f"Step must be greater than zero, not {item.step}. Use flip().")
            taken = range(view.shape[axis])[item]
            view = view.slice(axis, taken.start, len(taken), taken.step)
        elif item is not Ellipsis and item.ndim == 0:
            size = view.shape[axis]
            position = (wrap(_checked(item, size, dim)).long() + size) % size
            view, kept = view.select(axis, value_of(position)), 0
        elif item is not Ellipsis:
            if item.dtype in _MASK_DTYPES and item._shape != view.shape[axis : axis + used]:
                raise IndexError(
                    f"a mask of shape {item._shape} does not match a tensor of shape "
                    f"{input._shape} at dimension {dim}"
                )
            indices.append(_Index(item, axis, dim))
        axis, dim = axis + kept, dim + used
    return make_view(input, view), indices


def _marks_a_tuple(item: Any) -> bool:
    """As in OneFlow, a short list that holds such an item indexes several dimensions."""
    return item is None or item is Ellipsis or isinstance(item, slice) or np.ndim(item) > 0


def _checked(index: Tensor, size: int, dim: int) -> Value:
    message = f"Index {{}} is out of bounds for dimension {dim} with size {size}"
    return checked_indices(index, -size, size, message)


def _positions(source: Tensor, indices: list[_Index]) -> tuple[list[Value], tuple[int, ...]]:
    """The checked positions that indices and masks name, and the axis of each."""
    flat: list[_Index] = []
    for index, axis, dim in indices:
        parts = nonzero(index, as_tuple=True) if index.dtype in _MASK_DTYPES else (index,)
        flat += [_Index(part, axis + i, dim + i) for i, part in enumerate(parts)]
    shapes = [index.tensor._shape for index in flat]
    try:
        broadcast(*shapes)
    except RuntimeError:
        raise IndexError(f"index tensors of shapes {shapes} cannot be broadcast together") from None
    positions = [_checked(index, source._shape[axis], dim) for index, axis, dim in flat]
    return positions, tuple(index.axis for index in flat)


def getitem(input: Tensor, key: Any) -> Tensor:
    """`input[key]`. An index out of range raises `IndexError`; it is never clamped.

    >>> x = flow.arange(6).view(2, 3)
    >>> x[1, ::2].tolist(), x[:, [2, 0]].tolist(), x[x > 3].tolist()
    ([3, 5], [[2, 0], [5, 3]], [4, 5])
    """
    source, indices = _parse(input, key)
    if not indices:
        return source
    positions, axes = _positions(source, indices)
    return dispatch_selection(ops.index, source, *positions, axes=axes, place=device_of(source))


def setitem(input: Tensor, key: Any, value: Any) -> None:
    """`input[key] = value`. The value is broadcast, and converted to the tensor's dtype."""
    with LOCK:  # A scatter gives all of `input` anew, and must not undo another thread's.
        _set(*_parse(input, key), value)


def _set(target: Tensor, indices: list[_Index], value: Any) -> None:
    if isinstance(value, list | tuple | np.ndarray):
        value = tensor(value, target.dtype, target._place.whole)
    if not indices:
        set_elements(target, _without_leading_ones(value, target.ndim))
        return
    first = indices[0]
    if len(indices) == 1 and first.tensor.dtype in _MASK_DTYPES and set(shape_of(value)) <= {1}:
        # One value under a mask is a select, which need not read the mask.
        trailing = (1,) * (target.ndim - first.axis - first.tensor.ndim)
        mask, fill = (
            first.tensor.view(first.tensor._shape + trailing),
            _without_leading_ones(value, 0),
        )
        assign(target, dispatch(logic.masked_fill, target, mask, fill, place=target._place))
        return
    _put(target, indices, value, add=False)


def index_put(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """A copy after `copy[indices] = values`. With `accumulate`, every value is added."""
    require_tensors(input, *indices, values)
    result = input.clone()
    target, parsed = _parse(result, tuple(indices))
    if parsed:
        _put(target, parsed, values, accumulate)
    else:
        set_elements(target, target + values if accumulate else values)
    return result


index_put_ = inplace(index_put)


def _put(target: Tensor, indices: list[_Index], value: Any, add: bool) -> None:
    positions, axes = _positions(target, indices)
    shape = _gathered_shape(target._shape, positions, axes)
    value = _without_leading_ones(value, len(shape))
    if not expands_to(shape_of(value), shape):
        raise RuntimeError(
            f"cannot write a value of shape {shape_of(value)} to elements of shape {shape}"
        )
    assign(
        target,
        dispatch(ops.index_put, target, value, *positions, axes=axes, add=add, place=target._place),
    )


def _without_leading_ones(value: Any, ndim: int) -> Any:
    shape = shape_of(value)
    extra = len(shape) - ndim
    return value.view(shape[extra:]) if extra > 0 and set(shape[:extra]) == {1} else value


def _gathered_shape(
    shape: tuple[int, ...], positions: list[Value], axes: tuple[int, ...]
) -> tuple[int, ...]:
    """Adjacent indices put their dimensions where they stood; others put them in front."""
    kept = [size for axis, size in enumerate(shape) if axis not in axes]
    at = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    return (*kept[:at], *broadcast(*[value.spec.shape for value in positions]), *kept[at:])
