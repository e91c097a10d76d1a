"""Transforms of functions, which nest in any order: derivatives, batching, and calls on weights."""

from ofjax.func.vectorizing import vmap as vmap
