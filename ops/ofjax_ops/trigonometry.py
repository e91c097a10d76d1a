"""Circular and hyperbolic functions, and their inverses."""

import jax.numpy as jnp
from jax import Array, lax

from ofjax_ops.declaration import Cast, pointwise

_floating = pointwise(Cast.FLOAT)
_any_floating = pointwise(Cast.FLOAT, complex=True)

sin = _any_floating(lax.sin)
cos = _any_floating(lax.cos)
tan = _any_floating(lax.tan)
sinh = _any_floating(lax.sinh)
cosh = _any_floating(lax.cosh)
asin = _floating(lax.asin)
acos = _floating(lax.acos)
atan = _floating(lax.atan)
asinh = _floating(lax.asinh)
acosh = _floating(lax.acosh)
atanh = _floating(lax.atanh)
hypot = _floating(jnp.hypot)


@_floating
def atan2(y: Array, x: Array) -> Array:
    """The angle of the point `(x, y)`, with slopes of 0 at the origin."""
    at_origin = (x == 0) & (y == 0)
    return lax.atan2(
        jnp.where(at_origin, lax.stop_gradient(y), y),
        jnp.where(at_origin, jnp.copysign(1, lax.stop_gradient(x)), x),
    )
