"""Products of vectors and matrices. Those that add up terms need operands of one dtype."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ofjax.core.dispatch.autocast import dtypes_agree
from ofjax.core.dispatch.dispatcher import dispatch
from ofjax.core.size import axis_of, broadcast, expands_to
from ofjax.core.tensor.base import require_tensors
from ofjax.engine.value import Scalar
from ofjax.functions.keywords import keywords
from ofjax_ops import linalg as ops

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


@keywords(a="input", b="other")
def matmul(
    input: Tensor,
    other: Tensor,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: Scalar = 1.0,
) -> Tensor:
    """`alpha * input @ other`, after swapping the last two dimensions of either if asked.

    The dimensions before the last two are a batch, and broadcast.

    >>> flow.matmul(flow.ones(2, 3), flow.ones(4, 3), transpose_b=True).shape
    oneflow.Size([2, 4])
    """
    require_tensors(input, other)
    a = input.transpose(-2, -1) if transpose_a and input.ndim > 1 else input
    b = other.transpose(-2, -1) if transpose_b and other.ndim > 1 else other
    if not (a.ndim and b.ndim) or a._shape[-1] != b._shape[-min(b.ndim, 2)]:
        raise RuntimeError(
            f"matmul: shapes {a._shape} and {b._shape} cannot be multiplied. The first must have "
            "as many columns as the second has rows."
        )
    if a._shape[:-2] != b._shape[:-2]:
        broadcast(a._shape[:-2], b._shape[:-2])
    product = dispatch(ops.matmul, a, b)
    return product if alpha == 1 else (product * alpha).to(product.dtype)


def _require_rank(name: str, rank: int, a: Tensor, b: Tensor) -> None:
    require_tensors(a, b)
    if a.ndim != rank or b.ndim != rank or a._shape[:-2] != b._shape[:-2]:
        raise RuntimeError(
            f"{name} needs two {rank}-D tensors and does not broadcast, but got {a._shape} and "
            f"{b._shape}. Use matmul."
        )


def dot(input: Tensor, other: Tensor) -> Tensor:
    """The inner product of two vectors."""
    _require_rank("dot", 1, input, other)
    return matmul(input, other)


@keywords()
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices."""
    _require_rank("mm", 2, input, mat2)
    return matmul(input, mat2)


def mv(input: Tensor, vec: Tensor) -> Tensor:
    """The product of a matrix and a vector."""
    require_tensors(input, vec)
    if (input.ndim, vec.ndim) != (2, 1):
        raise RuntimeError(
            f"mv needs a matrix and a vector, but got shapes {input._shape} and {vec._shape}"
        )
    return matmul(input, vec)


@keywords(a="input", b="mat2")
def bmm(
    input: Tensor,
    mat2: Tensor,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: Scalar = 1.0,
) -> Tensor:
    """`matmul` for two equally long batches of matrices."""
    _require_rank("bmm", 3, input, mat2)
    return matmul(input, mat2, transpose_a, transpose_b, alpha)


@keywords()
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, alpha: Scalar = 1, beta: Scalar = 1) -> Tensor:
    """`beta * input + alpha * mat1 @ mat2`. If `beta` is 0, not even a NaN in `input` counts."""
    return _add_scaled(input, beta, _scaled(mm(mat1, mat2), alpha))


def addmv(
    input: Tensor, mat: Tensor, vec: Tensor, *, beta: Scalar = 1, alpha: Scalar = 1
) -> Tensor:
    """`addmm` for a matrix and a vector."""
    return _add_scaled(input, beta, _scaled(mv(mat, vec), alpha))


def baddbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Scalar = 1, alpha: Scalar = 1
) -> Tensor:
    """`addmm` for two equally long batches of matrices."""
    return _add_scaled(input, beta, bmm(batch1, batch2, alpha=alpha))


def _scaled(product: Tensor, alpha: Scalar) -> Tensor:
    return product if alpha == 1 and product.is_floating_point() else product * alpha


def _add_scaled(input: Tensor, beta: Scalar, product: Tensor) -> Tensor:
    require_tensors(input)
    if not beta:
        return product
    if dtypes_agree(input, product):  # Under autocast, the term takes the product's precision.
        input = input.cast(product.dtype)
    is_a_bias = input.ndim and expands_to(input._shape, product._shape)
    if is_a_bias and beta == 1 and product.is_floating_point():
        return product.add(input)
    return product.add(input.expand_as(product), alpha=beta)


def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The matrix of the products of each element of one vector with each of another."""
    _require_rank("outer", 1, input, vec2)
    return input.unsqueeze(1) * vec2


def kron(input: Tensor, other: Tensor) -> Tensor:
    """The Kronecker product: a copy of `other` for each element of `input`, scaled by it.

    >>> flow.kron(flow.tensor([1, 10]), flow.tensor([1, 2, 3])).tolist()
    [1, 2, 3, 10, 20, 30]
    """
    require_tensors(input, other)
    return dispatch(ops.kron, input, other)


def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """The cross product along `dim`, which is by default the input's first dimension of size 3.

    >>> flow.cross(flow.tensor([1, 0, 0]), flow.tensor([0, 1, 0])).tolist()
    [0, 0, 1]
    """
    require_tensors(input, other)
    shape = broadcast(input._shape, other._shape)
    if dim is None and 3 in input._shape:
        dim = input._shape.index(3) - input.ndim
    if dim is None or not shape or shape[axis := axis_of(dim, len(shape))] != 3:
        raise RuntimeError(
            f"cross needs a dimension of size 3, but got shapes {input._shape} and {other._shape} "
            f"with dim={dim}"
        )
    return dispatch(ops.cross, input, other, axis=axis)


def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    require_tensors(input)
    if input.ndim != 2:
        raise RuntimeError(f"trace needs a matrix, but got shape {input._shape}")
    return input.diagonal().sum()
