"""Reading channels-last input between its elements: resizing, and sampling on a grid."""

import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ofjax_ops.activation import hardtanh
from ofjax_ops.barrier import cpu_barrier
from ofjax_ops.declaration import Cast, Family, Precision, op
from ofjax_ops.pointwise import magnitude

_CUBIC_SHARPNESS, _FILTER_SHARPNESS = -0.75, -0.5
# Where a point halfway between two elements goes: in OneFlow, and in PyTorch.
_ROUNDINGS = {
    "nearest": lax.RoundingMethod.AWAY_FROM_ZERO,
    "nearest_even": lax.RoundingMethod.TO_NEAREST_EVEN,
}


def _cubic_near(distance: Any, a: float) -> Any:
    return ((a + 2) * distance - (a + 3)) * distance * distance + 1


def _cubic_far(distance: Any, a: float) -> Any:
    return a * (((distance - 5) * distance + 8) * distance - 4)


def _neighbours(fraction: Any, kernel: str) -> list[tuple[int, Any]]:
    """For a point `fraction` past an element, the offset and weight of each one that counts."""
    if kernel == "linear":
        return [(0, 1 - fraction), (1, fraction)]
    return [
        (-1, _cubic_far(1 + fraction, _CUBIC_SHARPNESS)),
        (0, _cubic_near(fraction, _CUBIC_SHARPNESS)),
        (1, _cubic_near(1 - fraction, _CUBIC_SHARPNESS)),
        (2, _cubic_far(2 - fraction, _CUBIC_SHARPNESS)),
    ]


def _filter(distance: Array, kernel: str) -> Array:
    """The weights of image libraries' filters, up to a factor."""
    if kernel == "linear":
        return jnp.maximum(1 - distance, 0)
    if kernel == "cubic":
        far = jnp.where(distance < 2, _cubic_far(distance, _FILTER_SHARPNESS), 0)
        return jnp.where(distance < 1, _cubic_near(distance, _FILTER_SHARPNESS), far)
    angle = math.pi * jnp.maximum(distance, 1e-9)
    return jnp.where(distance < 3, jnp.sin(angle) * jnp.sin(angle / 3) / (angle * angle), 0)


@op(Family.SPATIAL)
def resize_nearest(
    x: Array, *scales: Array, shape: tuple[int, ...], whole: tuple[int, ...], offset: float = 0
) -> Array:
    """Along each spatial axis, element `i` of the result is element `floor((i + offset) / scale)`.

    `whole` has the scale where it is a whole number that `shape` agrees with, and otherwise 0.
    """
    for axis, (size, scale, factor) in enumerate(zip(shape, scales, whole), 1):
        if factor:  # A broadcast, whose gradient needs no scatter.
            before, after = x.shape[: axis + 1], x.shape[axis + 1 :]
            x = jnp.broadcast_to(jnp.expand_dims(x, axis + 1), (*before, factor, *after))
            x = x.reshape(*before[:-1], size, *after)
        else:
            counting = lax.iota(np.float32, size) + offset if offset else lax.iota(np.float32, size)
            sources = jnp.floor(counting * (1 / scale).astype(np.float32))
            x = jnp.take(x, sources.astype(np.int32), axis, mode="clip")
    return x


@op(Family.SPATIAL, Cast.FLOAT, uncast=(1, 2, 3))
def resize(
    x: Array, *scales: Array, shape: tuple[int, ...], kernel: str, align_corners: bool
) -> Array:
    """Interpolate along each spatial axis, with a "linear" or a "cubic" kernel."""
    for axis, (size, scale) in enumerate(zip(shape, scales), 1):
        counting = lax.iota(np.float64, size)
        if align_corners:
            points = counting * (x.shape[axis] - 1) / max(size - 1, 1)
        else:
            points = (counting + 0.5) / scale - 0.5
        points = jnp.maximum(points, 0) if kernel == "linear" else points
        starts, aligned = jnp.floor(points), (size, *(1,) * (x.ndim - axis - 1))
        terms = [
            jnp.take(x, cpu_barrier((starts + offset).astype(np.int32)), axis, mode="clip")
            * cpu_barrier(weight.astype(x.dtype)).reshape(aligned)
            for offset, weight in _neighbours(points - starts, kernel)
        ]
        x = sum(terms[1:], terms[0])
    return x


@op(Family.SPATIAL, Cast.FLOAT, uncast=(1, 2), precision=Precision.FULL)
def resize_filtered(
    x: Array, *scales: Array, shape: tuple[int, ...], kernel: str, align_corners: bool
) -> Array:
    """`resize` by a "linear", "cubic" or "lanczos" filter that widens where the axis shrinks."""
    for axis, (size, scale) in enumerate(zip(shape, scales), 1):
        length = x.shape[axis]
        spacing = jnp.float64(length - 1) / max(size - 1, 1) * (size > 1)
        step = spacing if align_corners else 1 / scale
        gaps = (lax.iota(np.float64, length)[:, None] + 0.5) - (
            lax.iota(np.float64, size) + 0.5
        ) * step
        weights = _filter(jnp.abs(gaps) / jnp.maximum(step, 1), kernel)
        total = weights.sum(0)
        weights = (weights / jnp.where(total == 0, 1, total)).astype(x.dtype)
        x = jnp.moveaxis(jnp.moveaxis(x, axis, -1) @ weights, -1, axis)
    return x


@op(cast=Cast.FLOAT, precision=Precision.FULL)
def affine_grid(theta: Array, *, sizes: tuple[int, ...], align_corners: bool) -> Array:
    """Each map `theta[n]`, applied to the coordinates in [-1, 1] of each element, x first."""
    grid = theta[:, :, -1].reshape(theta.shape[0], *(1,) * len(sizes), len(sizes))
    for column, size in enumerate(reversed(sizes)):
        reach = 1 if align_corners and size > 1 else (size - 1) / size
        points = np.linspace(-reach, reach, size, dtype=theta.dtype).reshape(
            size, *(1,) * (column + 1)
        )
        grid = grid + points * theta[:, :, column].reshape(
            theta.shape[0], *(1,) * len(sizes), len(sizes)
        )
    return grid


def _brought_inside(point: Array, length: int, padding: str, align_corners: bool) -> Array:
    if padding == "reflection":
        low, span = (0, length - 1) if align_corners else (-0.5, length)
        point = low + span - magnitude(span - jnp.fmod(magnitude(point - low), max(2 * span, 1)))
    return point if padding == "zeros" else hardtanh(point, 0, length - 1)


@op(Family.SPATIAL, Cast.FLOAT, precision=Precision.FULL)
def grid_sample(x: Array, grid: Array, *, kernel: str, padding: str, align_corners: bool) -> Array:
    """`x` at each point of `(batch, *space, coordinates)`; these span [-1, 1], width first."""
    points = []
    for axis, length in enumerate(x.shape[1:-1]):
        unit = (grid[..., -1 - axis] + 1) / 2
        points.append(unit * (length - 1) if align_corners else unit * length - 0.5)
    return sample(x, points, kernel, padding, align_corners)


def sample(x: Array, points: list[Array], kernel: str, padding: str, align_corners: bool) -> Array:
    """`x` at fractional indices, with one array of `(batch, *space)` for each spatial axis."""
    lengths, per_axis = x.shape[1:-1], []
    for point, length in zip(points, lengths):
        if kernel != "cubic":  # A cubic kernel brings each neighbour inside by itself.
            point = _brought_inside(point, length, padding, align_corners)
        if kernel in _ROUNDINGS:
            start, taps = lax.stop_gradient(lax.round(point, _ROUNDINGS[kernel])), [(0, 1)]
        else:
            start = lax.stop_gradient(jnp.floor(point))
            taps = _neighbours(point - start, kernel)
        places = [start + offset for offset, _ in taps]
        if kernel == "cubic":
            places = [_brought_inside(place, length, padding, align_corners) for place in places]
        per_axis.append([(place, weight) for place, (_, weight) in zip(places, taps)])

    # Mapped over the batch, so that XLA can split it without gathering `x`.
    pick = jax.vmap(lambda image, *indices: image[indices])
    x = cpu_barrier(lax.collapse(x, 1)).reshape(x.shape)  # NumPy puts it in order once.
    result = jnp.zeros((*points[0].shape, x.shape[-1]), x.dtype)
    for corner in itertools.product(*per_axis):
        places, weights = map(list, zip(*corner))
        indices = [jnp.clip(p, 0, n - 1).astype(jnp.int32) for p, n in zip(places, lengths)]
        is_inside = jnp.stack([index == place for index, place in zip(indices, places)]).all(0)
        values = jnp.where(is_inside[..., None], pick(x, *indices), 0)
        result += values * jnp.asarray(math.prod(weights), x.dtype)[..., None]
    return result
