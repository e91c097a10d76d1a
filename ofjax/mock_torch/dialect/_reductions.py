"""Reductions, sorting and searching: PyTorch's dtypes, shapes and gradients at ties."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.dialect import in_pytorch
from ofjax.core.dtype import DType
from ofjax.core.size import Dims
from ofjax.core.tensor.base import require_tensors
from ofjax.functions import norms, reduction, return_types, searching, sorting
from ofjax.functions.keywords import keywords


def _to_first(found: Any, input: Tensor, dim: Any, keepdim: bool) -> Any:
    """At a tie, the gradient goes to the element whose index is given."""
    if not (isinstance(found, tuple) and found[0].requires_grad and input.ndim):
        return found
    indices = found[1]
    values = input.gather(dim, indices if keepdim else indices.unsqueeze(dim))
    return tuple.__new__(type(found), (values if keepdim else values.squeeze(dim), indices))


def _softmax_backward_data(grad: Tensor, output: Tensor, dim: int, input_dtype: DType) -> Tensor:
    """The gradient of a softmax's input, for a `Function` that has saved its output."""
    return (output * (grad - (grad * output).sum(dim, keepdim=True))).to(input_dtype)


@in_pytorch(Tensor.max)
@keywords()
def max(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """The largest element; along `dim`, `(values, indices)`; with a second tensor, `maximum`."""
    return _to_first(reduction.max(input, dim, keepdim, other=other), input, dim, keepdim)


@in_pytorch(Tensor.min)
@keywords()
def min(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """The smallest element; along `dim`, `(values, indices)`; with a second tensor, `minimum`."""
    return _to_first(reduction.min(input, dim, keepdim, other=other), input, dim, keepdim)


def _located(locate: Callable, input: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    found = locate(input, dim, keepdim)
    return found.view((1,) * input.ndim) if keepdim and dim is None else found


@in_pytorch(Tensor.argmax)
@keywords()
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first largest element. `keepdim` holds without `dim` too."""
    return _located(reduction.argmax, input, dim, keepdim)


@in_pytorch(Tensor.argmin)
@keywords()
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first smallest element. `keepdim` holds without `dim` too."""
    return _located(reduction.argmin, input, dim, keepdim)


@in_pytorch(Tensor.prod)
@keywords()
def prod(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The product. Integers and booleans give int64, unless `dtype` says otherwise."""
    require_tensors(input)
    default = None if input.dtype.is_inexact else dtypes.int64
    return reduction.prod(input, dim, keepdim, dtype=dtype or default)


@in_pytorch(Tensor.norm)
@keywords()
def norm(
    input: Tensor,
    p: norms.Order = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    """The p-norm of the elements taken as one vector. Only "nuc" is a matrix norm."""
    if p is None or isinstance(p, str):
        return norms.norm(input, p, dim, keepdim, dtype)
    return norms.vector_norm(input, p, dim, keepdim, dtype)


@in_pytorch(Tensor.sort)
@keywords()
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = True
) -> return_types.sort:
    """The elements in order along `dim`, and their int64 indices."""
    values, indices = sorting.sort(input, dim, descending)
    return return_types.sort(values, indices.long())


@in_pytorch(Tensor.argsort)
@keywords()
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    """The int64 indices that would sort the tensor along `dim`."""
    return sort(input, dim, descending).indices


@in_pytorch(Tensor.argwhere)
def argwhere(input: Tensor) -> Tensor:
    """The int64 index of each element that is not zero."""
    return searching.argwhere(input, dtypes.int64)


@in_pytorch(Tensor.unique)
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, and if asked their int64 positions and counts.

    As on PyTorch's CPU, they are sorted whatever `sorted` says.
    """
    return searching.unique(input, True, return_inverse, return_counts, dtypes.int64, dim=dim)
