"""Ops of detection models, which read channels-last images at points that are data."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ofjax_ops.declaration import Cast, Family, Precision, op
from ofjax_ops.resampling import sample
from ofjax_ops.windows import Window


@op(Family.SPATIAL, Cast.FLOAT, precision=Precision.FULL)
def deformable_convolution(
    x: Array,
    weight: Array,
    offset: Array,
    mask: Array | None,
    bias: Array | None,
    *,
    windows: tuple[Window, Window],
    groups: int,
    offset_groups: int,
) -> Array:
    """A convolution with moved taps. `offset` and `mask` have their channels first."""
    batch, *lengths, channels = x.shape
    counts, taps = offset.shape[2:], math.prod(weight.shape[2:])
    # Each group of channels that shares its offsets is read as an image of its own.
    images, places = batch * offset_groups, math.prod(counts)
    x = jnp.moveaxis(x.reshape(batch, *lengths, offset_groups, channels // offset_groups), 3, 1)
    x = x.reshape(images, *x.shape[2:])

    in_kernel = np.indices(weight.shape[2:]).reshape(2, taps, 1)
    in_result = jnp.indices(counts, x.dtype).reshape(2, 1, places)
    moves = offset.reshape(images, taps, 2, places)
    points = [
        (tap * window.dilation).astype(x.dtype) + place * window.stride - window.low + move
        for window, tap, place, move in zip(
            windows, in_kernel, in_result, jnp.unstack(moves, axis=2)
        )
    ]
    read = sample(x, points, "linear", "zeros", False)
    if mask is not None:
        read *= mask.reshape(images, taps, places, 1)

    read = jnp.moveaxis(read.reshape(batch, offset_groups, *read.shape[1:]), 1, 3)
    read = read.reshape(batch, taps, places, groups, channels // groups)
    filters = weight.reshape(groups, len(weight) // groups, channels // groups, taps)
    y = jnp.einsum("ntpgc,goct->npgo", read, filters).reshape(batch, *counts, len(weight))
    return y if bias is None else y + bias


def _bin_taps(
    ends: Array, length: int, bins: int, ratio: int, aligned: bool
) -> tuple[Array, Array]:
    """Along one axis of each box, the elements that each bin averages, and their weights.

    `ends` is `(boxes, 2)`, and both results are `(boxes, bins, taps)`.
    """
    low, high = jnp.unstack(ends[:, None, None] - 0.5 * aligned, axis=-1)
    size = (high - low if aligned else jnp.maximum(high - low, 1)) / bins
    count = jnp.full_like(size, ratio) if ratio else jnp.ceil(size)
    starts = low + size * jnp.arange(bins, dtype=size.dtype)[:, None]
    step = size / jnp.maximum(count, 1)
    # A bin's own samples are over half an element apart, so only this many can be on the image.
    samples = jnp.arange(ratio or 2 * length + 4, dtype=size.dtype)
    if not ratio:
        samples = samples + jnp.maximum(jnp.floor((-1 - starts) / step - 0.5), 0)
    points = starts + (samples + 0.5) * step
    is_counted = (samples < count) & (points >= -1) & (points <= length)
    points = jnp.where(is_counted, points, 0).clip(0, length - 1)
    below, share = jnp.floor(points), jnp.where(is_counted, 1 / count, 0)
    elements = jnp.concat([below, jnp.minimum(below + 1, length - 1)], axis=-1).astype(jnp.int32)
    return elements, jnp.concat([(below + 1 - points) * share, (points - below) * share], axis=-1)


@op(Family.SPATIAL, Cast.FLOAT, uncast=(1,), precision=Precision.FULL)
def roi_align(
    x: Array,
    images: Array,
    boxes: Array,
    scale: Array,
    *,
    bins: tuple[int, int],
    ratio: int,
    aligned: bool,
) -> Array:
    """The mean of `ratio` by `ratio` samples in each bin of each box `(x1, y1, x2, y2)`.

    With a ratio of 0, a bin has about one sample for each element that it covers.
    """
    (_, height, width, _), boxes = x.shape, lax.stop_gradient(boxes * scale)
    rows, row_weights = _bin_taps(boxes[:, 1::2], height, bins[0], ratio, aligned)
    columns, column_weights = _bin_taps(boxes[:, ::2], width, bins[1], ratio, aligned)
    if ratio:
        down, across = np.s_[:, :, None, :, None], np.s_[:, None, :, None, :]
        read = x[images.reshape(-1, 1, 1, 1, 1), rows[down], columns[across]]
        return (read * (row_weights[down] * column_weights[across])[..., None]).sum((3, 4))

    # The number of samples is data, so each box weighs its whole image with two matrices.
    def pool(box: tuple[Array, Array, Array]) -> Array:
        image, by_row, by_column = box
        return jnp.einsum("ph,hwc,qw->pqc", by_row, x[image], by_column)

    by_row = _as_matrices(rows, row_weights, height)
    return lax.map(pool, (images, by_row, _as_matrices(columns, column_weights, width)))


def _as_matrices(elements: Array, weights: Array, length: int) -> Array:
    add_up = jax.vmap(jax.vmap(lambda at, what: jnp.zeros(length, what.dtype).at[at].add(what)))
    return add_up(elements, weights)
