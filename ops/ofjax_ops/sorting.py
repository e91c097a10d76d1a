"""Sorting. It is stable, and NaN is the largest value."""

import jax.numpy as jnp
from jax import Array, lax

from ofjax_ops.declaration import Family, op


@op(Family.ALONG_AXES)
def sort(
    x: Array, *, axis: int, descending: bool, count: int | None, index_dtype: jnp.dtype
) -> tuple[Array, Array]:
    """The first `count` elements in order, or all of them, and their indices."""
    rows = jnp.atleast_1d(x)
    order = jnp.argsort(lax.stop_gradient(rows), axis, stable=True, descending=descending)
    order = lax.slice_in_dim(order, 0, count, axis=axis)
    shape = order.shape if x.ndim else ()
    values = jnp.take_along_axis(rows, order, axis, mode="promise_in_bounds")
    return values.reshape(shape), order.astype(index_dtype).reshape(shape)
