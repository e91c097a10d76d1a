"""Partial sums, held as arrays with an axis of addends."""

import jax.numpy as jnp
from jax import Array, lax


def total(x: Array, axis: int) -> Array:
    """The sum of the addends, in their own dtype."""
    return x.any(axis) if x.dtype == bool else x.sum(axis, x.dtype)


def as_first(x: Array, axis: int, count: int) -> Array:
    """`x` as the first of `count` addends along a new axis. The others are zero."""
    stacked = jnp.repeat(jnp.expand_dims(x, axis), count, axis)
    return jnp.where(lax.broadcasted_iota(jnp.int32, stacked.shape, axis) == 0, stacked, False)


def in_parts(x: Array, dim: int, axis: int, count: int) -> Array:
    """A dimension cut into `count` parts along a new axis, with zeros to make them equal."""
    length = -(-x.shape[dim] // count)
    x = jnp.pad(
        x, [(0, count * length - size if d == dim else 0) for d, size in enumerate(x.shape)]
    )
    return jnp.moveaxis(x.reshape(*x.shape[:dim], count, length, *x.shape[dim + 1 :]), dim, axis)
