"""XLA's convolution in NumPy: patches times a matrix, a few at a time so that they stay in cache.

JAX writes both gradients as convolutions too. One has zeros between the elements of its input, and
the other has the batch for channels. Each gets a form that suits it.
"""

import math
from typing import Any

import numpy as np
from numpy import ndarray as Array

from ofjax.engine.host import parallel, winograd
from ofjax.engine.host.indexing import pad

Axes = tuple[int, ...]

_FEW_CHANNELS = 4


def convolve(
    x: Array,
    kernel: Array,
    *,
    window_strides: Axes,
    padding: tuple[Axes, ...],
    lhs_dilation: Axes,
    rhs_dilation: Axes,
    dimension_numbers: Any,
    feature_group_count: int,
    batch_group_count: int,
    **_: Any,
) -> Array:
    """The primitive. Below, `x` is `(batch, *space, in)`, and the kernel `(*space, in, out)`."""
    x_axes, kernel_axes, result_axes = dimension_numbers
    is_weight_gradient = feature_group_count == 1 and x_axes[0] > x_axes[1]
    first, last = (x_axes[1], x_axes[0]) if is_weight_gradient else x_axes[:2]
    x = x.transpose(first, *x_axes[2:], last)
    kernel = kernel.transpose(*kernel_axes[2:], kernel_axes[1], kernel_axes[0])
    groups = feature_group_count * batch_group_count  # At most one of the two exceeds 1.
    is_dense = groups == max(*window_strides, *lhs_dilation, *rhs_dilation) == 1
    geometry = kernel.shape[:-2], padding, window_strides, lhs_dilation, rhs_dilation
    result = None
    if is_weight_gradient:
        grad = np.moveaxis(kernel, -2, 0)
        taps = tuple(
            n + sum(edges) - m + 1 for n, m, edges in zip(x.shape[1:], kernel.shape, padding)
        )
        if is_dense and _suits_winograd(x, taps, grad.shape[-1], padding):
            result = winograd.weight_gradient(x, grad, padding)
        if result is None:
            result = _summed_over_positions(_patches(x, *geometry, taps_first=True), grad, groups)
        return np.moveaxis(result, (-2, -1), (0, 1)).transpose(np.argsort(result_axes))
    if max(lhs_dilation) > 1 == max(window_strides) == groups:
        result = _spread(x, kernel, padding, lhs_dilation, rhs_dilation)
    elif batch_group_count > 1:
        pairs = zip(np.split(_patches(x, *geometry), groups), np.split(kernel, groups, -1))
        result = np.concatenate([_filtered(*pair, 1) for pair in pairs], -1)
    elif is_dense and _suits_winograd(x, kernel.shape[:-2], kernel.shape[-1], padding):
        result = winograd.convolve(x, kernel, padding)
    if result is None:
        result = _filtered(_patches(x, *geometry), kernel, groups)
    return np.moveaxis(result, -1, 1).transpose(np.argsort(result_axes))


def _suits_winograd(x: Array, taps: Axes, outputs: int, padding: tuple[Axes, ...]) -> bool:
    """Whether the products outweigh the transforms: of the tiles, and of the filters."""
    return (
        taps == (3, 3)
        and x.dtype == np.float32
        and min(x.shape[-1], outputs) >= winograd.MIN_CHANNELS
        and x.size >= winograd.MIN_POSITIONS * x.shape[-1]
        and min(x.shape[1:3]) > 2
        and min(map(min, padding)) >= 0
    )


def _patches(
    x: Array,
    sizes: Axes,
    padding: tuple[Axes, ...],
    strides: Axes,
    spread: Axes,
    dilations: Axes,
    taps_first: bool = False,
) -> Array:
    """A view of the padded array as `(batch, *positions, *taps, channels)`."""
    config = [(*edges, by - 1) for edges, by in zip(padding, spread)]
    zero = np.zeros((), x.dtype)
    if x.shape[-1] <= _FEW_CHANNELS:  # NumPy copies such short runs slowly, so they go first.
        planes = pad(np.moveaxis(x, -1, 1), zero, padding_config=((0, 0, 0), (0, 0, 0), *config))
        x = np.moveaxis(planes, 1, -1)
    elif any(map(any, config)):
        x = pad(x, zero, padding_config=((0, 0, 0), *config, (0, 0, 0)))
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(sizes, dilations)]
    counts = [max((n - span) // by + 1, 0) for n, span, by in zip(x.shape[1:], spans, strides)]
    outer, inner = ((counts, strides), (sizes, dilations))[:: -1 if taps_first else 1]
    steps = [by * stride for _, steps in (outer, inner) for by, stride in zip(steps, x.strides[1:])]
    shape = len(x), *outer[0], *inner[0], x.shape[-1]
    return np.lib.stride_tricks.as_strided(x, shape, (x.strides[0], *steps, x.strides[-1]))


def _blocks(patches: Array) -> list[parallel.Block]:
    return parallel.blocks(len(patches), patches.shape[1], patches.size)


def _by_group(patches: Array, rank: int, groups: int) -> Array:
    """A copy as `(groups, positions, taps and channels)`, made in the longer runs."""
    split = patches.reshape(*patches.shape[:-1], groups, patches.shape[-1] // groups)
    positions, size = math.prod(patches.shape[: rank + 1]), math.prod(patches.shape[rank + 1 :])
    grouped = np.moveaxis(split, -2, 0)
    if patches.shape[-1] <= _FEW_CHANNELS and patches.shape[rank] > 2 * patches.shape[-2]:
        columns = np.moveaxis(grouped, range(1, rank + 2), range(-rank - 1, 0))
        return columns.reshape(groups, size // groups, positions).mT
    return grouped.reshape(groups, positions, size // groups)


def _filtered(patches: Array, kernel: Array, groups: int) -> Array:
    rank, outputs = kernel.ndim - 2, kernel.shape[-1]
    result = np.empty((*patches.shape[: rank + 1], outputs), np.result_type(patches, kernel))
    if groups == outputs == patches.shape[-1] > 1:
        own: Any = [*range(1, rank + 1), 0]
        each: Any = [..., *own]
        summed: Any = [..., 0]
        factors = np.ascontiguousarray(kernel[..., 0, :])
        parallel.each(
            lambda at: np.einsum(patches[at], each, factors, own, summed, out=result[at]),
            _blocks(patches),
        )
        return result
    # Weights lie with their outputs first, and a copy is quickest if they stay so.
    filters = parallel.row_major(np.moveaxis(kernel, -1, 0))
    filters = filters.reshape(groups, outputs // groups, math.prod(kernel.shape[:-1])).mT

    def compute(block: parallel.Block) -> None:
        rows, target = _by_group(patches[block], rank, groups), result[block]
        target = target.reshape(rows.shape[1], groups, outputs // groups).swapaxes(0, 1)
        np.matmul(rows, filters, out=target)

    parallel.each(compute, _blocks(patches))
    return result


def _summed_over_positions(patches: Array, grad: Array, groups: int) -> Array:
    """`(*taps, in, out)`, from patches and the gradient `(batch, *space, out)` at each."""
    rank, outputs = grad.ndim - 2, grad.shape[-1]
    taps, inputs = patches.shape[rank + 1 : -1], patches.shape[-1] // groups
    places, own = list(range(1, rank + 2)), list(range(rank + 2, 2 * rank + 2))

    def compute(at: parallel.Block) -> Array:
        if groups == outputs > 1 == inputs:
            part = np.einsum(patches[at], [*places, *own, 0], grad[at], [*places, 0], [*own, 0])
            return part.reshape(math.prod(taps), groups).T[..., None]
        return _by_group(patches[at], rank, groups).mT @ _by_group(grad[at], rank, groups)

    return parallel.total(compute, _blocks(patches)).swapaxes(0, 1).reshape(*taps, inputs, outputs)


def _spread(x: Array, kernel: Array, padding: Any, strides: Axes, dilations: Axes) -> Array:
    """With zeros between the elements of `x`: each element adds to a window of the result."""
    spans = [(size - 1) * dilation for size, dilation in zip(kernel.shape, dilations)]
    reaches = [(size - 1) * stride + 1 for size, stride in zip(x.shape[1:], strides)]
    lengths = [reach + span for reach, span in zip(reaches, spans)]
    full = np.zeros((len(x), *lengths, kernel.shape[-1]), np.result_type(x, kernel))
    filters = np.ascontiguousarray(kernel)

    def add_up(samples: slice) -> None:
        part = x[samples]
        rows = part.reshape(math.prod(part.shape[:-1]), x.shape[-1])
        for tap in np.ndindex(kernel.shape[:-2]):
            starts = [span - i * dilation for span, i, dilation in zip(spans, tap, dilations)]
            window = [slice(s, s + reach, by) for s, reach, by in zip(starts, reaches, strides)]
            full[samples, *window] += (rows @ filters[tap]).reshape(
                *part.shape[:-1], full.shape[-1]
            )

    parallel.each(add_up, parallel.parts(len(x), full.size * 4))
    config = [(low - span, high - span, 0) for (low, high), span in zip(padding, spans)]
    return pad(full, np.zeros((), full.dtype), padding_config=((0, 0, 0), *config, (0, 0, 0)))
