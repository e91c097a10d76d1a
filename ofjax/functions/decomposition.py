"""Decompositions of a matrix, or of each in a batch, and what its singular values tell."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from ofjax.core.dispatch.checks import provided
from ofjax.core.dispatch.dispatcher import dispatch, dispatch_many
from ofjax.functions.matrices import LinAlgError, require_matrices
from ofjax_ops import decomposition as ops

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


class QR(NamedTuple):
    """Orthonormal columns, and an upper triangular matrix."""

    Q: Tensor
    R: Tensor


class Eigenpairs(NamedTuple):
    """Ascending eigenvalues, and a column for each."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class SVD(NamedTuple):
    """Orthonormal columns, descending singular values, and orthonormal rows."""

    U: Tensor
    S: Tensor
    Vh: Tensor


def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular `L` with `L @ L.T == A`, or its transpose. Only that triangle is read.

    >>> flow.linalg.cholesky(flow.tensor([[4.0, 2.0], [2.0, 10.0]])).tolist()
    [[2.0, 0.0], [1.0, 3.0]]
    """
    require_matrices("cholesky", A, square=True)
    factor, exists = dispatch_many(ops.cholesky, A, upper=bool(upper))
    return provided(exists, factor, LinAlgError("cholesky: a matrix is not positive-definite"))


def qr(A: Tensor, mode: str = "reduced") -> QR:
    """`Q` and `R` with `Q @ R == A`. `Q` is square in the mode "complete", and empty in "r"."""
    require_matrices("qr", A, square=False)
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"qr: mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    Q, R = dispatch_many(ops.qr, A, complete=mode == "complete")
    return QR(A.new_empty(0) if mode == "r" else Q, R)


def _reads_upper(name: str, A: Tensor, UPLO: str) -> bool:
    require_matrices(name, A, square=True)
    if UPLO not in ("L", "U", "l", "u"):
        raise RuntimeError(f"{name}: UPLO must be 'L' or 'U', not {UPLO!r}")
    return UPLO.upper() == "U"


def eigvalsh(A: Tensor, UPLO: str = "L") -> Tensor:
    """The ascending eigenvalues of a symmetric or Hermitian matrix, given by one triangle.

    >>> flow.linalg.eigvalsh(flow.tensor([[2.0, 1.0], [1.0, 2.0]]))
    tensor([1., 3.], dtype=oneflow.float32)
    """
    return dispatch(ops.eigvalsh, A, upper=_reads_upper("eigvalsh", A, UPLO))


def eigh(A: Tensor, UPLO: str = "L") -> Eigenpairs:
    """`eigvalsh`, with unit eigenvectors. Those have no gradient where eigenvalues are equal."""
    values, vectors = dispatch_many(ops.eigh, A, upper=_reads_upper("eigh", A, UPLO))
    # With a node of their own, the values get no NaN from vectors that the loss does not use.
    return Eigenpairs(eigvalsh(A, UPLO) if values.requires_grad else values, vectors)


def _finite(name: str, A: Tensor, hermitian: bool = False) -> Tensor:
    """The operand for an SVD, which may never end on other values."""
    require_matrices(name, A, square=hermitian)
    A = dispatch(ops.hermitian, A, upper=False) if hermitian else A
    return provided(A.isfinite(), A, LinAlgError(f"{name}: a matrix holds NaN or infinity"))


def svdvals(A: Tensor) -> Tensor:
    """The singular values, in descending order."""
    return dispatch(ops.svdvals, _finite("svdvals", A))


def svd(A: Tensor, full_matrices: bool = True) -> SVD:
    """`U`, `S` and `Vh` with `(U * S) @ Vh == A`, once `full_matrices` is off.

    If it is on, `U` and `Vh` are extended to square matrices.

    >>> [tuple(factor.shape) for factor in flow.linalg.svd(flow.ones(5, 3), full_matrices=False)]
    [(5, 3), (3,), (3, 3)]
    """
    A = _finite("svd", A)
    U, S, Vh = dispatch_many(ops.svd, A, full=bool(full_matrices))
    # As in `eigh`, the values get a node of their own.
    return SVD(U, dispatch(ops.svdvals, A) if S.requires_grad else S, Vh)


def _either(
    old: Tensor | float | None, new: Tensor | float | None, names: str
) -> Tensor | float | None:
    if old is not None and new is not None:
        raise TypeError(f"{names} are two names for one tolerance; give only one")
    return new if old is None else old


def matrix_rank(
    A: Tensor,
    tol: Tensor | float | None = None,
    hermitian: bool = False,
    *,
    atol: Tensor | float | None = None,
    rtol: Tensor | float | None = None,
) -> Tensor:
    """How many singular values exceed both `atol` (or `tol`) and `rtol` times the largest.

    Without either, `rtol` is the dtype's epsilon times the longer side. If `hermitian`, only the
    lower triangle is read.
    """
    A = _finite("matrix_rank", A, hermitian).detach()
    return dispatch(ops.matrix_rank, A, _either(tol, atol, "tol and atol"), rtol)


def pinv(
    A: Tensor,
    rcond: Tensor | float | None = None,
    hermitian: bool = False,
    *,
    atol: Tensor | float | None = None,
    rtol: Tensor | float | None = None,
) -> Tensor:
    """The pseudo-inverse, from the singular values that `matrix_rank` counts. `rcond` is `rtol`."""
    A = _finite("pinv", A, hermitian)
    return dispatch(ops.pinv, A, atol, _either(rcond, rtol, "rcond and rtol"))


def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """The `q` largest singular values of `A - M`, between their vectors `U` and `V`.

    They are exact, so `niter`, which would refine an estimate, is a hint without effect.
    """
    U, S, Vh = svd(A if M is None else A - M, full_matrices=False)
    rank = 6 if q is None else q
    return U[..., :rank], S[..., :rank], Vh.mT.conj()[..., :rank]
