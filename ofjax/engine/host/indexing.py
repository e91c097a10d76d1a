"""XLA's slicing, gather and scatter primitives in NumPy."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from jax.lax import GatherScatterMode
from numpy import ndarray as Array

from ofjax.engine.host import parallel

_BLOCK = 2**15  # Elements, whose positions fit in the cache.
_LONG_ROW = 16


def _window(shape: Sequence[int], starts: Sequence[Array], sizes: Sequence[int]) -> tuple:
    clamped = [min(max(int(s), 0), full - size) for s, full, size in zip(starts, shape, sizes)]
    return (*[slice(start, start + size) for start, size in zip(clamped, sizes)], ...)


def dynamic_slice(x: Array, *starts: Array, slice_sizes: Sequence[int]) -> Array:
    """The window at `starts`, which is moved inside the array if it sticks out."""
    return x[_window(x.shape, starts, slice_sizes)]


def dynamic_update_slice(x: Array, update: Array, *starts: Array) -> Array:
    """Write over the window of `x` at `starts`."""
    x[_window(x.shape, starts, update.shape)] = update
    return x


def pad(x: Array, fill: Array, *, padding_config: Sequence[Sequence[int]]) -> Array:
    """XLA's pad: before, behind and between the elements. A negative width crops."""
    shape, interior, kept = [], [], []
    for size, (low, high, between) in zip(x.shape, padding_config):
        span = size + max(size - 1, 0) * between
        shape.append(max(low, 0) + span + max(high, 0))
        interior.append(slice(max(low, 0), max(low, 0) + span, between + 1))
        kept.append(slice(max(-low, 0), shape[-1] - max(-high, 0)))
    if tuple(shape) == x.shape:
        return x[tuple(kept)]
    padded = np.empty(shape, x.dtype)
    for axis, part in enumerate(interior):
        margins = [slice(part.start), slice(part.stop, None)] if part.step == 1 else [slice(None)]
        for margin in margins:
            padded[(slice(None),) * axis + (margin,)] = fill
    parallel.copy(padded[tuple(interior)], x)
    return padded[tuple(kept)]


def _starts(
    x: Array,
    indices: Array,
    sizes: Sequence[int],
    indexed_axes: Sequence[int],
    batch_axes: Iterable[tuple[int, int]],
) -> tuple[dict[int, Array], Array | None]:
    """By axis, where the windows of a gather or scatter start, once moved inside the array.

    Also returns which of them were inside already, unless all were.
    """
    starts, in_range = {}, None
    for position, axis in enumerate(indexed_axes):
        given, last = indices[..., position], x.shape[axis] - sizes[axis]
        starts[axis] = given.astype(np.intp, copy=False)
        if given.size and not 0 <= given.min() <= given.max() <= last:
            starts[axis] = starts[axis].clip(0, last)
            in_range = (starts[axis] == given) & (True if in_range is None else in_range)
    for axis, index_axis in batch_axes:
        starts[axis] = np.indices(indices.shape[:-1], sparse=True)[index_axis]
    return starts, in_range


def _flat(starts: dict[int, Array], shape: Sequence[int], batch: Sequence[int]) -> Array:
    """The starts as positions in a row-major array of this shape."""
    terms = [
        start if axis + 1 == len(shape) else start * math.prod(shape[axis + 1 :])
        for axis, start in starts.items()
    ]
    total = reduce(np.add, terms) if terms else 0
    return np.ravel(total if np.shape(total) == batch else np.broadcast_to(total, batch))


def _windows(x: Array, sizes: Sequence[int]) -> Array:
    """A view that has every window's start along its first axes, and the window along the rest."""
    # NumPy goes by way of the dtype's text, which for float8 it cannot read back.
    raw = x.view(np.uint8) if x.itemsize == 1 else x
    return np.lib.stride_tricks.sliding_window_view(raw, sizes, writeable=x.flags.writeable).view(
        x.dtype
    )


def gather(
    x: Array,
    indices: Array,
    *,
    dimension_numbers: Any,
    slice_sizes: Sequence[int],
    mode: GatherScatterMode,
    fill_value: Any,
    **_: Any,
) -> Array:
    """XLA's gather."""
    numbers, batch = dimension_numbers, indices.shape[:-1]
    batch_axes = zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims)
    starts, in_range = _starts(x, indices, slice_sizes, numbers.start_index_map, batch_axes)
    dropped = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
    kept_sizes = [size for axis, size in enumerate(slice_sizes) if axis not in dropped]
    rank = max(starts, default=-1) + 1
    takes_rows = tuple(slice_sizes) == (1,) * rank + x.shape[rank:]
    if not x.size:  # No window fits, and an empty result needs none.
        result = np.zeros((*batch, *kept_sizes), x.dtype)
    elif takes_rows and (x.flags.c_contiguous or x.size <= 2 * math.prod((*batch, *kept_sizes))):
        rows = x.reshape(math.prod(x.shape[:rank]), -1)
        result = rows.take(_flat(starts, x.shape[:rank], batch), 0, mode="clip")
    else:
        corners = [np.broadcast_to(starts.get(axis, 0), batch or 1) for axis in range(x.ndim)]
        result = _windows(x, slice_sizes)[tuple(corners)]
    result = result.reshape((*batch, *kept_sizes))
    if mode == GatherScatterMode.FILL_OR_DROP and in_range is not None:
        mask = in_range.reshape(batch + (1,) * len(kept_sizes))
        result = np.where(mask, result, np.asarray(fill_value, x.dtype))
    offsets = tuple(range(len(batch), result.ndim))
    is_in_order = offsets == numbers.offset_dims
    return result if is_in_order else np.moveaxis(result, offsets, numbers.offset_dims)


def scatter(
    combine: np.ufunc | None,
    x: Array,
    indices: Array,
    updates: Array,
    *,
    dimension_numbers: Any,
    mode: GatherScatterMode,
    **_: Any,
) -> Array:
    """XLA's scatter, in place. It overwrites if there is no `combine`."""
    if not (x.size and updates.size):
        return x
    numbers, batch = dimension_numbers, indices.shape[:-1]
    dropped = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    window_sizes = (updates.shape[axis] for axis in numbers.update_window_dims)
    sizes = [1 if axis in dropped else next(window_sizes) for axis in range(x.ndim)]
    batch_axes = zip(numbers.operand_batching_dims, numbers.scatter_indices_batching_dims)
    starts, in_range = _starts(x, indices, sizes, numbers.scatter_dims_to_operand_dims, batch_axes)
    updates = np.moveaxis(updates, numbers.update_window_dims, range(len(batch), updates.ndim))
    updates = updates.reshape((*batch, *sizes))
    if mode != GatherScatterMode.CLIP and in_range is not None:
        starts = {axis: np.broadcast_to(start, batch)[in_range] for axis, start in starts.items()}
        updates = updates[in_range]
        batch = updates.shape[:1]
    if combine is None:
        corners = [np.broadcast_to(starts.get(axis, 0), batch or 1) for axis in range(x.ndim)]
        _windows(x, sizes)[tuple(corners)] = updates
        return x
    x, firsts, width = np.asarray(x, order="C"), _flat(starts, x.shape, batch), math.prod(sizes)
    rows, rank = updates.reshape(len(firsts), width), max(starts, default=-1) + 1
    if width == 1:
        combine.at(x.reshape(-1), firsts, rows.ravel())
        return x
    is_large = rows.size > 2 * _BLOCK and width >= _LONG_ROW and x.dtype.kind == "f"
    if is_large and combine is np.add and tuple(sizes) == (1,) * rank + x.shape[rank:]:
        _add_rows(x.reshape(-1, width), firsts // width, rows)
        return x
    # Only on vectors is `at` fast, so each element gets a position of its own.
    within = _flat(dict(enumerate(np.indices(sizes, sparse=True))), x.shape, sizes)
    step = max(_BLOCK // width, 1)
    for at in range(0, len(rows), step):
        places = firsts[at : at + step, None] + within
        combine.at(x.reshape(-1), places.ravel(), rows[at : at + step].ravel())
    return x


def _add_rows(table: Array, places: Array, rows: Array) -> None:
    touched: Any = slice(None)
    count = len(table)
    if count > 2 * len(rows):  # A sort is then cheaper than a pass over the table.
        touched, places = np.unique(places, return_inverse=True)
        count = len(touched)
    table[touched] += _sums_by_place(places, rows, count)


def sums_by_key(keys: Array, rows: Array) -> tuple[Array, Array]:
    """The distinct keys, and the sum of the rows for each. Halves are summed in float32."""
    distinct, places = np.unique(keys, return_inverse=True)
    wide = rows.astype(np.float32) if rows.itemsize < 4 else rows
    return distinct, _sums_by_place(places, wide, len(distinct))


def _sums_by_place(places: Array, rows: Array, count: int) -> Array:
    """The sum of the rows at each place. A sparse product is several times as fast as `at`."""
    import scipy.sparse  # It is slow to import, so this waits for a use.

    entries = np.ones(len(rows), rows.dtype), places, np.arange(len(rows) + 1)
    return scipy.sparse.csc_array(entries, (count, len(rows))) @ rows
