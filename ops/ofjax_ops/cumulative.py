"""Running reductions along one axis."""

import jax.numpy as jnp
from jax import Array, lax

from ofjax_ops.declaration import Cast, Family, Precision, op
from ofjax_ops.indexing import take_along
from ofjax_ops.reduction import accumulator


@op(Family.ALONG_AXES, Cast.ARITHMETIC, complex=True, precision=Precision.FULL)
def cumsum(x: Array, *, axis: int) -> Array:
    """Running sums. Integers are added as int64."""
    return lax.cumsum(jnp.atleast_1d(x).astype(accumulator(x)), axis).reshape(x.shape)


@op(Family.ALONG_AXES, Cast.ARITHMETIC, complex=True, precision=Precision.FULL)
def cumprod(x: Array, *, axis: int) -> Array:
    """Running products. Integers are multiplied as int64."""
    return lax.cumprod(jnp.atleast_1d(x).astype(accumulator(x)), axis).reshape(x.shape)


@op(Family.ALONG_AXES, Cast.FLOAT, precision=Precision.FULL)
def logcumsumexp(x: Array, *, axis: int) -> Array:
    """`log(cumsum(exp(x)))`, without overflow."""
    return lax.associative_scan(jnp.logaddexp, jnp.atleast_1d(x), axis=axis).reshape(x.shape)


@op(Family.ALONG_AXES)
def cumulative_extreme(x: Array, *, axis: int, largest: bool) -> tuple[Array, Array]:
    """The running maximum or minimum, and the last index at which it was met."""
    rows = jnp.atleast_1d(x)
    keys = lax.stop_gradient(rows).astype(accumulator(x))
    is_record = (keys == (lax.cummax if largest else lax.cummin)(keys, axis)) | jnp.isnan(keys)
    positions = lax.broadcasted_iota(jnp.int64, rows.shape, axis)
    indices = lax.cummax(jnp.where(is_record, positions, 0), axis)
    values = take_along(rows, indices, axis)
    return values.reshape(x.shape), indices.reshape(x.shape)
