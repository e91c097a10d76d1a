"""Matrix products, each turned the way that XLA's CPU backend runs fastest.

Its fast library packs the right operand, and takes no transposed left one. The barriers keep XLA
from folding a transpose back into the product.
"""

import jax
import jax.numpy as jnp
from jax import Array

from ofjax_ops.barrier import cpu_barrier

# With up to this many rows, packing a weight costs more than transposing the result.
_FEW_ROWS = 64
_MIN_PRODUCT = 2**22


def row_major(x: Array) -> Array:
    """The array, stored in its own order before anything reads it."""
    return cpu_barrier(x.ravel()).reshape(x.shape)


def thin(rows: Array, weight: Array) -> Array:
    """`rows @ weight.T`, for a step of a recurrence."""
    if 1 < len(rows) <= _FEW_ROWS and min(weight.shape) >= 4 * _FEW_ROWS:
        return row_major(cpu_barrier(jnp.tensordot(weight, rows, (1, 1))).T)
    return jnp.tensordot(rows, weight, (1, 1))


def summed_over_rows(a: Array, b: Array) -> Array:
    """`a.T @ b`, as in the gradient of a weight. The narrower operand is the one to be copied."""
    if a.size * b.shape[1] < _MIN_PRODUCT:
        return jnp.tensordot(a, b, (0, 0))
    if a.shape[1] > b.shape[1] < len(a):
        return cpu_barrier(summed_over_rows(b, a)).T
    return cpu_barrier(a.T) @ b


@jax.custom_vjp
def project(rows: Array, weight: Array) -> Array:
    """`rows @ weight.T`, with `summed_over_rows` for the weight's gradient."""
    return jnp.tensordot(rows, weight, (1, 1))


project.defvjp(
    lambda rows, weight: (project(rows, weight), (rows, weight)),
    lambda saved, grad: (grad @ saved[1], summed_over_rows(grad, saved[0])),
)
