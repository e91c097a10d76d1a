"""Finding where values fall among others."""

import jax.numpy as jnp
from jax import Array

from ofjax_ops.declaration import Cast, op


@op(cast=Cast.COMMON)
def searchsorted(bounds: Array, values: Array, *, right: bool, dtype: jnp.dtype) -> Array:
    """How many bounds in its row come before each value, by a binary search."""
    length = bounds.shape[-1]
    rows = values.ravel() if bounds.ndim == 1 else values
    count = jnp.zeros(rows.shape, jnp.int64)
    for bit in reversed(range(length.bit_length())):
        trial = count + 2**bit
        bound = jnp.take_along_axis(bounds, trial - 1, -1, mode="clip")
        is_beyond = (bound > rows if right else bound >= rows) | (
            jnp.isnan(bound) & ~jnp.isnan(rows)
        )
        count = jnp.where(is_beyond | (trial > length), count, trial)
    return count.reshape(values.shape).astype(dtype)


@op(cast=Cast.FIRST)
def histc(x: Array, low: Array, high: Array, *, bins: int) -> Array:
    """Counts in equal bins from `low` to `high`, or over the elements' range if those are equal."""
    if x.size:
        low, high = jnp.where(low == high, x.min(), low), jnp.where(low == high, x.max(), high)
    low, high = low - (low == high), high + (low == high)
    positions = jnp.clip(((x - low) * bins / (high - low)).astype(jnp.int64), 0, bins - 1)
    is_inside = (low <= x) & (x <= high)
    return jnp.zeros(bins, jnp.int64).at[positions].add(is_inside.astype(jnp.int64)).astype(x.dtype)
