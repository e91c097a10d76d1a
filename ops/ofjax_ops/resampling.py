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

_CUBIC_SHARPNESS = -0.75


def _neighbours(fraction: Any, kernel: str) -> list[tuple[int, Any]]:
    """For a point `fraction` past an element, the offset and weight of each one that counts."""
    if kernel == "linear":
        return [(0, 1 - fraction), (1, fraction)]
    a = _CUBIC_SHARPNESS

    def near(distance: Any) -> Any:
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1

    def far(distance: Any) -> Any:
        return a * (((distance - 5) * distance + 8) * distance - 4)

    weights = far(1 + fraction), near(fraction), near(1 - fraction), far(2 - fraction)
    return list(enumerate(weights, -1))


@op(Family.SPATIAL)
def resize_nearest(
    x: Array, *scales: Array, shape: tuple[int, ...], whole: tuple[int, ...]
) -> Array:
    """Along each spatial axis, element `i` of the result is element `floor(i / scale)`.

    `whole` has the scale where it is a whole number that `shape` agrees with, and otherwise 0.
    """
    for axis, (size, scale, factor) in enumerate(zip(shape, scales, whole), 1):
        if factor:  # A broadcast, whose gradient needs no scatter.
            before, after = x.shape[: axis + 1], x.shape[axis + 1 :]
            x = jnp.broadcast_to(jnp.expand_dims(x, axis + 1), (*before, factor, *after))
            x = x.reshape(*before[:-1], size, *after)
        else:
            sources = jnp.floor(lax.iota(np.float32, size) * (1 / scale).astype(np.float32))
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
        # As in OneFlow, a point halfway between two elements is rounded away from zero.
        start = lax.stop_gradient(lax.round(point) if kernel == "nearest" else jnp.floor(point))
        taps = [(0, 1)] if kernel == "nearest" else _neighbours(point - start, kernel)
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
