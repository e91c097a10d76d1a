"""JAX's functions inside ofjax, and ofjax's modules inside JAX and Flax."""

from ofjax.functions.exchange import from_jax, to_jax
from ofjax.interop.flax_modules import from_nnx, to_nnx
from ofjax.interop.pure_modules import load_state, pure
from ofjax.interop.wrapping import wrap
