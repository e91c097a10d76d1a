"""Comparisons, boolean algebra and selection."""

import jax.numpy as jnp
from jax import Array

from ofjax_ops.declaration import Cast, pointwise

_comparison = pointwise(Cast.COMPARE)
_common = pointwise(Cast.COMMON)
_any_comparison = pointwise(Cast.COMPARE, complex=True)
_any_uncast = pointwise(Cast.NONE, complex=True)

eq = _any_comparison(jnp.equal)
ne = _any_comparison(jnp.not_equal)
lt = _comparison(jnp.less)
le = _comparison(jnp.less_equal)
gt = _comparison(jnp.greater)
ge = _comparison(jnp.greater_equal)
isnan = _any_uncast(jnp.isnan)
isinf = _any_uncast(jnp.isinf)
isfinite = _any_uncast(jnp.isfinite)
logical_and = _any_uncast(jnp.logical_and)
logical_or = _any_uncast(jnp.logical_or)
logical_xor = _any_uncast(jnp.logical_xor)
logical_not = _any_uncast(jnp.logical_not)
bitwise_and = _common(jnp.bitwise_and)
bitwise_or = _common(jnp.bitwise_or)
bitwise_xor = _common(jnp.bitwise_xor)
bitwise_left_shift = _common(jnp.left_shift)
bitwise_right_shift = _common(jnp.right_shift)
bitwise_not = _common(jnp.bitwise_not)


@pointwise(Cast.FLOAT, complex=True)
def isclose(x: Array, y: Array, atol: Array, rtol: Array, *, equal_nan: bool) -> Array:
    """Whether `|x - y| <= atol + rtol * |y|`."""
    return jnp.isclose(x, y, rtol=rtol.real, atol=atol.real, equal_nan=equal_nan)


@pointwise(Cast.COMMON, uncast=(0,), complex=True)
def where(condition: Array, x: Array, y: Array) -> Array:
    """`x` where the condition is not zero, and `y` elsewhere."""
    return jnp.where(condition.astype(bool), x, y)


@pointwise(Cast.FIRST, uncast=(1,), complex=True)
def masked_fill(x: Array, mask: Array, value: Array) -> Array:
    """`value` where the mask is not zero, and `x` elsewhere."""
    return jnp.where(mask.astype(bool), value, x)
