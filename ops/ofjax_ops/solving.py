"""Linear systems and determinants of the square matrices in the last two axes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ofjax_ops.declaration import Cast, op

_matrix = op(cast=Cast.MATCH, complex=True)


def _to_batch(x: Array, other: Array) -> Array:
    batch = jnp.broadcast_shapes(x.shape[:-2], other.shape[:-2])
    return jnp.broadcast_to(x, batch + x.shape[-2:])


@_matrix
def solve_triangular(a: Array, b: Array, *, upper: bool, unit: bool) -> Array:
    """The `x` with `a @ x == b`, from one triangle of `a`. If `unit`, its diagonal is ones."""
    return lax.linalg.triangular_solve(
        _to_batch(a, b), _to_batch(b, a), left_side=True, lower=not upper, unit_diagonal=unit
    )


class _LU(NamedTuple):
    """The two triangular factors in one array, and the row swaps and row order that they need."""

    factors: Array
    swaps: Array
    rows: Array

    @classmethod
    def of(cls, a: Array) -> "_LU":
        return cls(*lax.linalg.lu(lax.stop_gradient(a)))

    @property
    def pivots(self) -> Array:
        return jnp.linalg.diagonal(self.factors)

    def det(self) -> Array:
        is_swapped = self.swaps != jnp.arange(self.swaps.shape[-1])
        return jnp.where(is_swapped, -self.pivots, self.pivots).prod(-1)

    def solve(self, a: Array, b: Array) -> Array:
        """Solve with the factors of `a`. Derivatives reuse them."""

        def reordered(x: Array, rows: Array) -> Array:
            return jnp.take_along_axis(x, _to_batch(rows[..., None], x), -2)

        def direct(_: object, x: Array) -> Array:
            x = solve_triangular(self.factors, reordered(x, self.rows), upper=False, unit=True)
            return solve_triangular(self.factors, x, upper=True, unit=False)

        def transposed(_: object, x: Array) -> Array:
            x = solve_triangular(self.factors.mT, x, upper=False, unit=False)
            x = solve_triangular(self.factors.mT, x, upper=True, unit=True)
            return reordered(x, jnp.argsort(self.rows))

        return lax.custom_linear_solve(lambda x: a @ x, _to_batch(b, a), direct, transposed)


@_matrix
def solve(a: Array, b: Array) -> tuple[Array, Array]:
    """The `x` with `a @ x == b`, and whether every matrix was invertible."""
    lu = _LU.of(a)
    return lu.solve(a, b), (lu.pivots != 0).all()


@_matrix
def inverse(a: Array) -> tuple[Array, Array]:
    """The inverse, and whether every matrix had one."""
    return solve(a, jnp.eye(a.shape[-1], dtype=a.dtype))


@jax.custom_jvp
def _det(a: Array) -> Array:
    return _LU.of(a).det()


@_det.defjvp
def _det_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # The slope is `det * inverse`. That has a limit at a singular matrix, and a pivot of the size
    # of a rounding error in place of 0 finds it.
    (a,), (change,) = primals, tangents
    value, lu = _det(a), _LU.of(a)
    scale = jnp.abs(lu.factors).max((-2, -1), keepdims=True, initial=0)
    nudge = jnp.finfo(a.dtype).eps * jnp.where(scale == 0, 1, scale)
    is_zero_pivot = jnp.eye(a.shape[-1], dtype=bool) & (lu.factors == 0)
    lu = lu._replace(factors=jnp.where(is_zero_pivot, nudge, lu.factors))
    nudged = value + lax.stop_gradient(lu.det() - value)
    return value, nudged * jnp.linalg.trace(lu.solve(a, change))


@_matrix
def det(a: Array) -> Array:
    """The determinant."""
    return _det(a)


@_matrix
def slogdet(a: Array) -> tuple[Array, Array]:
    """The determinant's sign, and the logarithm of its magnitude."""
    sign, logarithm = jnp.linalg.slogdet(a)
    return sign, logarithm


@_matrix
def logdet(a: Array) -> Array:
    """The logarithm of the determinant, which is NaN for a negative real one."""
    sign, logarithm = slogdet(a)
    if jnp.iscomplexobj(a):
        return logarithm + jnp.log(sign)
    return jnp.where(sign < 0, jnp.nan, logarithm)
