"""Reductions. `dim` is one dimension, several, or None for all; `keepdim` leaves them as size 1."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ofjax.core.dispatch.dispatcher import dispatch, value_of
from ofjax.core.dtype import DType
from ofjax.core.size import Dims, axes_of, axis_of
from ofjax.core.tensor.base import TensorBase, require_tensors
from ofjax.functions import return_types
from ofjax.functions.conversion import to
from ofjax.functions.keywords import keywords
from ofjax.functions.logic import isnan, masked_fill, ne
from ofjax.functions.pointwise import maximum, minimum
from ofjax_ops import reduction as ops
from ofjax_ops.declaration import Op

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


def _reduce(op: Op, input: Tensor, dim: Dims, keepdim: bool, **static: Any) -> Tensor:
    require_tensors(input)
    return dispatch(op, input, axes=axes_of(dim, input.ndim), keepdim=bool(keepdim), **static)


def _require_floating(name: str, input: Tensor) -> Tensor:
    require_tensors(input)
    if not input.dtype.is_inexact:
        raise RuntimeError(f"{name} needs a floating-point tensor, not {input.dtype}; use .float()")
    return input


def require_elements(name: str, input: Tensor, dim: Dims) -> None:
    """Refuse to pick an element from along an empty dimension."""
    require_tensors(input)
    if 0 in [input._shape[axis] for axis in axes_of(dim, input.ndim)]:
        kind = RuntimeError if dim is None else IndexError
        raise kind(f"{name} of nothing is undefined: the shape is {input._shape} and dim is {dim}")


@keywords()
def sum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The sum. Integers and booleans give int64, unless `dtype` says otherwise.

    >>> flow.ones(2, 3).sum(dim=1).tolist()
    [3.0, 3.0]
    """
    return to(_reduce(ops.sum, to(input, dtype=dtype), dim, keepdim), dtype=dtype)


@keywords()
def nansum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The sum of the elements that are not NaN."""
    return sum(masked_fill(input, isnan(input), 0), dim, keepdim, dtype=dtype)


@keywords()
def nanmean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The mean of the elements that are not NaN."""
    total = nansum(_require_floating("nanmean", to(input, dtype=dtype)), dim, keepdim)
    return total / sum(~isnan(input), dim, keepdim)


@keywords()
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """How many elements are not zero."""
    return sum(ne(input, 0), dim)


@keywords()
def prod(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The product. As in OneFlow, integers keep their dtype."""
    return _reduce(ops.prod, to(input, dtype=dtype), dim, keepdim)


@keywords()
def mean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The arithmetic mean."""
    input = input if dtype is None else to(input, dtype=dtype)
    return _reduce(ops.mean, _require_floating("mean", input), dim, keepdim)


def _dispersion(
    op: Op, input: Tensor, dim: Dims, unbiased: bool, keepdim: bool, correction: int | None
) -> Tensor:
    if isinstance(dim, bool):
        return _dispersion(op, input, None, dim, keepdim, correction)
    correction = int(unbiased) if correction is None else correction
    return _reduce(op, _require_floating(op.name, input), dim, keepdim, correction=correction)


@keywords()
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: int | None = None,
) -> Tensor:
    """The variance. It divides by one less than the count if `unbiased`, or `correction` less."""
    return _dispersion(ops.var, input, dim, unbiased, keepdim, correction)


@keywords()
def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: int | None = None,
) -> Tensor:
    """The square root of `var`."""
    return _dispersion(ops.std, input, dim, unbiased, keepdim, correction)


def _with_mean(statistic: Callable[..., Tensor]) -> Callable[..., tuple[Tensor, Tensor]]:
    def both(
        input: Tensor,
        dim: Dims = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: int | None = None,
    ) -> tuple[Tensor, Tensor]:
        dispersion = statistic(input, dim, unbiased, keepdim, correction=correction)
        return dispersion, mean(input, None if isinstance(dim, bool) else dim, keepdim)

    both.__name__ = both.__qualname__ = f"{statistic.__name__}_mean"
    both.__doc__ = f"Both `{statistic.__name__}` and `mean`."
    return keywords()(both)


var_mean = _with_mean(var)
std_mean = _with_mean(std)


@keywords()
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """`log(sum(exp(input)))`, without overflow."""
    return _reduce(ops.logsumexp, input, dim, keepdim)


@keywords()
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether no element is zero."""
    return _reduce(ops.all, input, dim, keepdim)


@keywords()
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether some element is not zero."""
    return _reduce(ops.any, input, dim, keepdim)


@keywords()
def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The largest element. Ties share the gradient equally."""
    require_elements("the maximum", input, dim)
    return _reduce(ops.extreme, input, dim, keepdim, largest=True)


@keywords()
def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The smallest element. Ties share the gradient equally."""
    require_elements("the minimum", input, dim)
    return _reduce(ops.extreme, input, dim, keepdim, largest=False)


def aminmax(
    input: Tensor, *, dim: int | None = None, keepdim: bool = False
) -> return_types.aminmax:
    """Both `amin` and `amax`."""
    return return_types.aminmax(amin(input, dim, keepdim), amax(input, dim, keepdim))


def _locate(input: Tensor, dim: int | None, keepdim: bool, largest: bool) -> Tensor:
    require_elements("the position of an extreme", input, dim)
    axis = None if dim is None else axis_of(dim, input.ndim)
    keepdim = keepdim and dim is not None  # As in OneFlow.
    return dispatch(ops.arg_extreme, value_of(input), axis=axis, keepdim=keepdim, largest=largest)


@keywords()
def argmax(
    input: Tensor, dim: int | None = None, keepdim: bool = False, dtype: DType | None = None
) -> Tensor:
    """The index of the first largest element; without `dim`, in the flattened tensor."""
    return to(_locate(input, dim, keepdim, largest=True), dtype=dtype)


@keywords()
def argmin(
    input: Tensor, dim: int | None = None, keepdim: bool = False, dtype: DType | None = None
) -> Tensor:
    """The index of the first smallest element; without `dim`, in the flattened tensor."""
    return to(_locate(input, dim, keepdim, largest=False), dtype=dtype)


def _second_tensor(dim: Any, keepdim: bool, other: Tensor | None) -> Tensor | None:
    if isinstance(dim, TensorBase | np.ndarray) and other is None:
        dim, other = None, dim
    if other is not None and (dim is not None or keepdim):
        raise TypeError("max and min take either a second tensor, or dim and keepdim")
    return other


@keywords()
def max(
    input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None
) -> Any:
    """The largest element; along `dim`, `(values, indices)`; with a second tensor, `maximum`.

    >>> values, indices = flow.tensor([[1, 5], [7, 2]]).max(dim=1)
    >>> values.tolist(), indices.tolist()
    ([5, 7], [1, 0])
    """
    if (other := _second_tensor(dim, keepdim, other)) is not None:
        return maximum(input, other)
    values = amax(input, dim, keepdim)
    return values if dim is None else return_types.max(values, argmax(input, dim, keepdim))


@keywords()
def min(
    input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None
) -> Any:
    """The smallest element; along `dim`, `(values, indices)`; with a second tensor, `minimum`."""
    if (other := _second_tensor(dim, keepdim, other)) is not None:
        return minimum(input, other)
    values = amin(input, dim, keepdim)
    return values if dim is None else return_types.min(values, argmin(input, dim, keepdim))
