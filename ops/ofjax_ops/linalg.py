"""Matrix products."""

import math

import jax.numpy as jnp
from jax import Array

from ofjax_ops.declaration import Cast, Family, op


@op(Family.MATMUL, Cast.MATCH, complex=True)
def matmul(a: Array, b: Array) -> Array:
    """NumPy's `matmul`."""
    if a.ndim > 2 and b.ndim == 2:
        return linear(a, b.T, None)
    return jnp.matmul(a, b)


@op(Family.MATMUL, Cast.MATCH, complex=True)
def linear(x: Array, weight: Array, bias: Array | None) -> Array:
    """`x @ weight.T + bias`, as one 2-D product, whose gradients are 2-D products too."""
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    y = jnp.tensordot(rows, weight, (1, 1)).reshape(*x.shape[:-1], len(weight))
    return y if bias is None else y + bias


@op(Family.MATMUL, Cast.MATCH, complex=True)
def einsum(*operands: Array, equation: str) -> Array:
    """NumPy's `einsum`."""
    return jnp.einsum(equation, *operands)
