"""Rounding to a grid of `2 ** bits` levels, and choosing that grid from the data.

A grid is "symmetric" about zero, "affine" between two bounds, or "shift": symmetric, with a step
that is a power of two, and whose exponent stands in for the scale.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from ofjax_ops.declaration import Cast, op


def _bounds(x: Array, grid: str, per_channel: bool) -> tuple[Array, Array]:
    rows = x.reshape(len(x) if per_channel else 1, -1)
    if grid == "affine":
        return rows.min(1), rows.max(1)
    peak = jnp.abs(rows).max(1)
    return peak, peak


def _steps(x: Array, scale: Array) -> Array:
    """`x / scale`. Zeros, whose own scale is 0, stay zeros."""
    return jnp.where(x == 0, 0, x / scale)


def _parameters(low: Array, high: Array, grid: str, bits: int) -> tuple[Array, Array]:
    if grid == "affine":
        scale = (high - low) / (2.0**bits - 1)
        return scale, -jnp.round(_steps(low, scale))
    if grid == "symmetric":
        return high / (2.0 ** (bits - 1) - 1), jnp.zeros_like(high)
    # `log2` is not exact at the powers of two, so it serves only for 0, infinity and NaN.
    is_ordinary = (high > 0) & (high < math.inf)
    exponent = jnp.where(is_ordinary, (jnp.frexp(high)[1] - 1).astype(high.dtype), jnp.log2(high))
    return exponent - (bits - 2), jnp.zeros_like(high)


@op(cast=Cast.FLOAT)
def observe(x: Array, *, grid: str, bits: int, per_channel: bool) -> tuple[Array, Array]:
    """The scale and the zero point of the grid that covers `x`, or each slice of its first axis."""
    return _parameters(*_bounds(x, grid, per_channel), grid, bits)


@op(cast=Cast.FLOAT, uncast=(4,))
def observe_moving(
    x: Array, low: Array, high: Array, momentum: Array, is_due: Array, *, grid: str, bits: int
) -> tuple[Array, ...]:
    """`observe` for moving averages of the bounds, which start at the first bound that is not 0.

    Returns the scale, the zero point and the averages, which move only if the update `is_due`.
    """

    def moved(old: Array, new: Array) -> Array:
        average = jnp.where(old == 0, new, momentum * old + (1 - momentum) * new)
        return jnp.where(is_due, average, old)

    low, high = map(moved, (low, high), _bounds(x, grid, per_channel=False))
    return *_parameters(low, high, grid, bits), low, high


@op(cast=Cast.FLOAT)
def quantize(
    x: Array, scale: Array, zero_point: Array, *, grid: str, bits: int, restore: bool
) -> Array:
    """The nearest level for each element; or, to `restore` it, the value at that level.

    Either way, the gradient passes straight through to `x`.
    """
    shape = (-1, *(1,) * (x.ndim - 1)) if x.ndim else ()
    scale = (2 ** jnp.trunc(scale) if grid == "shift" else scale).reshape(shape)
    zero = lax.round(zero_point).reshape(shape) if grid == "affine" else 0
    lowest = 0 if grid == "affine" else -(2.0 ** (bits - 1))
    levels = jnp.clip(jnp.round(_steps(x, scale) + zero), lowest, lowest + 2.0**bits - 1)
    return _straight_through(x, lax.stop_gradient((levels - zero) * scale if restore else levels))


@jax.custom_jvp
def _straight_through(x: Array, rounded: Array) -> Array:
    return rounded


_straight_through.defjvps(lambda tangent, _, x, rounded: tangent, None)
