"""Matrix products, each turned the way that XLA's CPU backend runs fastest.

Its fast library packs the right operand, and takes no transposed left one. The barriers keep XLA
from folding a transpose back into the product.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from ofjax_ops.barrier import cpu_barrier
from ofjax_ops.forms import in_best_form

# With up to this many rows, packing a weight costs more than transposing the result.
_FEW_ROWS = 64
_MIN_PRODUCT = 2**22


def row_major(x: Array) -> Array:
    """The array, stored in its own order before anything reads it."""
    return cpu_barrier(x.ravel()).reshape(x.shape)


def thin(rows: Array, weight: Array) -> Array:
    """`rows @ weight.T`, for a step of a recurrence."""
    return in_best_form(_thin, _projected, rows, weight, summed_axes=[[1], [1]], is_matmul=True)


def _thin(rows: Array, weight: Array) -> Array:
    if 1 < len(rows) <= _FEW_ROWS and min(weight.shape) >= 4 * _FEW_ROWS:
        return row_major(cpu_barrier(jnp.tensordot(weight, rows, (1, 1))).T)
    return _projected(rows, weight)


def as_rows(x: Array) -> Array:
    """All the axes but the last as one. XLA is faster on a matrix."""
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def summed_over_rows(a: Array, b: Array) -> Array:
    """`as_rows(a).T @ as_rows(b)`, as in the gradient of a weight."""
    axes = list(range(a.ndim - 1))

    def plain(a: Array, b: Array) -> Array:
        return jnp.tensordot(a, b, (axes, axes))

    return in_best_form(_transposed_product, plain, a, b, summed_axes=[axes, axes], is_matmul=True)


def _transposed_product(a: Array, b: Array) -> Array:
    """The narrower operand is the one to be copied."""
    a, b = as_rows(a), as_rows(b)
    if a.size * b.shape[1] < _MIN_PRODUCT:
        return jnp.tensordot(a, b, (0, 0))
    if a.shape[1] > b.shape[1] < len(a):
        # Stored, or each of an optimizer's passes would transpose it again.
        return row_major(cpu_barrier(_transposed_product(b, a)).T)
    return cpu_barrier(a.T) @ b


def _projected(x: Array, weight: Array, axis: int = 1) -> Array:
    return jnp.tensordot(x, weight, (x.ndim - 1, axis))


def _product(x: Array, weight: Array, axis: int) -> Array:
    """Sums over the last axis of `x` and one of the weight's."""

    def fast(x: Array, weight: Array) -> Array:
        return _projected(as_rows(x), weight, axis).reshape(*x.shape[:-1], weight.shape[1 - axis])

    plain = partial(_projected, axis=axis)
    return in_best_form(fast, plain, x, weight, summed_axes=[[x.ndim - 1], [axis]], is_matmul=True)


@jax.custom_vjp
def project(x: Array, weight: Array) -> Array:
    """`x @ weight.T`, with `summed_over_rows` for the weight's gradient."""
    return _product(x, weight, 1)


project.defvjp(
    lambda x, weight: (project(x, weight), (x, weight)),
    lambda saved, grad: (_product(grad, saved[1], 0), summed_over_rows(grad, saved[0])),
)
