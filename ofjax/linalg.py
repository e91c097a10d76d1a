"""Linear algebra. Matrices lie in the last two dimensions, and the others are a batch."""

from ofjax._tensor import Tensor
from ofjax.functions import linalg, slicing, solving
from ofjax.functions.contraction import multi_dot
from ofjax.functions.decomposition import (
    cholesky,
    eigh,
    eigvalsh,
    matrix_rank,
    pinv,
    qr,
    svd,
    svdvals,
)
from ofjax.functions.linalg import matmul
from ofjax.functions.matrices import LinAlgError
from ofjax.functions.norms import linalg_norm as norm, matrix_norm, vector_norm
from ofjax.functions.solving import matrix_power, slogdet, solve, solve_triangular

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eigh",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "multi_dot",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "vector_norm",
]


def cross(input: Tensor, other: Tensor, dim: int = -1) -> Tensor:
    """`flow.cross`, by default along the last dimension."""
    return linalg.cross(input, other, dim)


def det(A: Tensor) -> Tensor:
    """The determinant."""
    return solving.det(A)


def diagonal(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """`flow.diagonal`, by default of the last two dimensions."""
    return slicing.diagonal(input, offset, dim1, dim2)


def inv(A: Tensor) -> Tensor:
    """The inverse. A singular matrix raises `LinAlgError`."""
    return solving.inverse(A)
