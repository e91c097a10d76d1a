"""From real parts to complex numbers, and back."""

import jax.numpy as jnp
from jax import Array, lax

from ofjax_ops.declaration import Cast, pointwise

real = pointwise(Cast.NONE, complex=True)(jnp.real)
imag = pointwise(Cast.NONE, complex=True)(jnp.imag)
conj = pointwise(Cast.NONE, complex=True)(jnp.conj)
complex = pointwise(Cast.MATCH)(lax.complex)


@pointwise(Cast.FLOAT, complex=True)
def angle(x: Array) -> Array:
    """The angle to the positive real axis, with a slope of 0 at 0."""
    x = jnp.where(x == 0, 1, x)
    return jnp.arctan2(x.imag, x.real)
