"""Decompositions of the matrices in the last two axes."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from ofjax_ops.declaration import op

_matrix = op(complex=True)


def adjoint(a: Array) -> Array:
    """The conjugate transpose."""
    return a.mT.conj()


@jax.custom_jvp
def _from_lower(a: Array) -> Array:
    below = jnp.tril(a, -1)
    return jnp.where(jnp.eye(a.shape[-1], dtype=bool), a.real, below + adjoint(below))


_from_lower.defjvps(lambda tangent, _, a: (tangent + adjoint(tangent)) / 2)


@_matrix
def hermitian(a: Array, *, upper: bool) -> Array:
    """The Hermitian matrix that one triangle stands for. Both triangles share the gradient."""
    return _from_lower(adjoint(a) if upper else a)


@_matrix
def cholesky(a: Array, *, upper: bool) -> tuple[Array, Array]:
    """The triangular factor, and whether every matrix was positive-definite."""
    lower = lax.linalg.cholesky(hermitian(a, upper=upper), symmetrize_input=False)
    return adjoint(lower) if upper else lower, ~jnp.isnan(lower).any()


@_matrix
def qr(a: Array, *, complete: bool) -> tuple[Array, Array]:
    """An orthonormal and an upper triangular factor."""
    q, r = lax.linalg.qr(a, full_matrices=complete)
    return q, r


# JAX's own rule computes `1 + value - value`, which is 0 for a large float32 eigenvalue.
@jax.custom_jvp
def _eigh(a: Array) -> tuple[Array, Array]:
    vectors, values = lax.linalg.eigh(a, symmetrize_input=False)
    return values, vectors


@_eigh.defjvp
def _eigh_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple, tuple]:
    values, vectors = _eigh(*primals)
    change = adjoint(vectors) @ tangents[0] @ vectors
    is_diagonal = jnp.eye(values.shape[-1], dtype=bool)
    gaps = jnp.where(is_diagonal, 1, values[..., None, :] - values[..., None])
    turn = jnp.where(is_diagonal, 0, change / gaps)
    return (values, vectors), (jnp.linalg.diagonal(change).real, vectors @ turn)


@_matrix
def eigh(a: Array, *, upper: bool) -> tuple[Array, Array]:
    """The ascending eigenvalues of a Hermitian matrix, and its eigenvectors as columns."""
    return _eigh(hermitian(a, upper=upper))


@_matrix
def eigvalsh(a: Array, *, upper: bool) -> Array:
    """The eigenvalues alone, whose gradient is finite even where some are equal."""
    return eigh(a, upper=upper)[0]


def _completed(columns: Array) -> Array:
    """Extend orthonormal columns to a basis. The new ones are arbitrary, and pass no gradient."""
    rows, count = columns.shape[-2:]
    if count == rows:
        return columns
    basis, _ = qr(lax.stop_gradient(columns), complete=True)
    return jnp.concatenate([columns, basis[..., count:]], -1)


@_matrix
def svd(a: Array, *, full: bool) -> tuple[Array, Array, Array]:
    """`u`, the descending singular values, and the adjoint of `v`."""
    u, values, vh = lax.linalg.svd(a, full_matrices=False)
    return (_completed(u), values, _completed(vh.mT).mT) if full else (u, values, vh)


@_matrix
def svdvals(a: Array) -> Array:
    """The singular values alone, whose gradient is finite even where some are equal or 0."""
    return lax.linalg.svd(a, full_matrices=False, compute_uv=False)


def _significant(a: Array, values: Array, atol: Array | None, rtol: Array | None) -> Array:
    """Which singular values of `a` count. An absolute tolerance replaces the default one."""
    atol = jnp.zeros(()) if atol is None else atol
    if rtol is None:
        rtol = jnp.where(atol > 0, 0, float(jnp.finfo(a.dtype).eps) * max(a.shape[-2:]))
    return values > jnp.maximum(atol, rtol * values.max(-1, initial=0))[..., None]


@_matrix
def matrix_rank(a: Array, atol: Array | None, rtol: Array | None) -> Array:
    """How many singular values are above both tolerances."""
    return _significant(a, svdvals(a), atol, rtol).sum(-1, jnp.int64)


@jax.custom_jvp
def _tall_pinv(a: Array, atol: Array | None, rtol: Array | None) -> Array:
    u, values, vh = svd(a, full=False)
    scales = jnp.where(_significant(a, values, atol, rtol), 1 / values, 0)
    return adjoint(u * scales[..., None, :] @ vh)


@_tall_pinv.defjvp
def _tall_pinv_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    # The derivative at a fixed rank, which unlike that of the SVD allows equal singular values.
    a, p, change = primals[0], _tall_pinv(*primals), tangents[0]
    within = p @ change
    left, right = p @ adjoint(p) @ adjoint(change), adjoint(within)
    return p, left + (right - p @ a @ right - left @ a - within) @ p


@_matrix
def pinv(a: Array, atol: Array | None, rtol: Array | None) -> Array:
    """The pseudo-inverse, for which singular values within the tolerances are 0."""
    is_tall = a.shape[-2] >= a.shape[-1]
    return _tall_pinv(a, atol, rtol) if is_tall else _tall_pinv(a.mT, atol, rtol).mT
