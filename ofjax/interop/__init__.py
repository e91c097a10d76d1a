"""JAX's functions inside ofjax, and ofjax's modules inside JAX and Flax."""

from ofjax.functions.exchange import from_jax as from_jax, to_jax as to_jax
from ofjax.interop.flax_modules import from_nnx as from_nnx, to_nnx as to_nnx
from ofjax.interop.pure_modules import load_state as load_state, pure as pure
from ofjax.interop.wrapping import wrap as wrap
