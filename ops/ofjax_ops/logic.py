"""Comparisons, boolean algebra and selection."""

import jax.numpy as jnp
from jax import Array

from ofjax_ops.declaration import Cast, pointwise

_comparison = pointwise(Cast.COMPARE)
_common = pointwise(Cast.COMMON)
_uncast = pointwise(Cast.NONE)

eq = _comparison(jnp.equal)
ne = _comparison(jnp.not_equal)
lt = _comparison(jnp.less)
le = _comparison(jnp.less_equal)
gt = _comparison(jnp.greater)
ge = _comparison(jnp.greater_equal)
isnan = _uncast(jnp.isnan)
isinf = _uncast(jnp.isinf)
isfinite = _uncast(jnp.isfinite)
logical_and = _uncast(jnp.logical_and)
logical_or = _uncast(jnp.logical_or)
logical_xor = _uncast(jnp.logical_xor)
logical_not = _uncast(jnp.logical_not)
bitwise_and = _common(jnp.bitwise_and)
bitwise_or = _common(jnp.bitwise_or)
bitwise_xor = _common(jnp.bitwise_xor)
bitwise_not = _common(jnp.bitwise_not)


@pointwise(Cast.FLOAT)
def isclose(x: Array, y: Array, atol: Array, rtol: Array, *, equal_nan: bool) -> Array:
    """Whether `|x - y| <= atol + rtol * |y|`."""
    return jnp.isclose(x, y, rtol=rtol, atol=atol, equal_nan=equal_nan)


@pointwise(Cast.COMMON, uncast=(0,))
def where(condition: Array, x: Array, y: Array) -> Array:
    """`x` where the condition is not zero, and `y` elsewhere."""
    return jnp.where(condition.astype(bool), x, y)


@pointwise(Cast.FIRST, uncast=(1,))
def masked_fill(x: Array, mask: Array, value: Array) -> Array:
    """`value` where the mask is not zero, and `x` elsewhere."""
    return jnp.where(mask.astype(bool), value, x)
