"""Arithmetic and comparisons, where PyTorch rounds, promotes or orders its arguments otherwise."""

from __future__ import annotations

import functools
import numbers
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.dialect import in_pytorch
from ofjax.core.tensor.base import require_tensors
from ofjax.core.tensor.mutation import F, inplace
from ofjax.functions import creation, linalg, logic, pointwise
from ofjax.functions.conversion import result_type
from ofjax.functions.keywords import keywords
from ofjax.functions.operators import operator, reflected

if TYPE_CHECKING:
    from ofjax.functions.pointwise import Term

_NARROW = (dtypes.uint8, dtypes.int8, dtypes.int16, dtypes.int32)


def _also_on_numbers(function: F) -> F:
    """PyTorch's arithmetic takes two numbers as well, and gives a tensor."""

    @functools.wraps(function)
    def form(*terms: Any, **options: Any) -> Tensor:
        if len(terms) == 2 and all(isinstance(term, numbers.Number) for term in terms):
            terms = creation.tensor(terms[0], dtype=result_type(*terms)), terms[1]
        return function(*terms, **options)

    return cast(F, form)


add = _also_on_numbers(pointwise.add)
mul = _also_on_numbers(pointwise.mul)
div = _also_on_numbers(pointwise.div)


@_also_on_numbers
@in_pytorch(Tensor.floor_divide)
@keywords()
def floor_divide(input: Term, other: Term) -> Tensor:
    """`input // other`, rounded down as in Python."""
    return pointwise.div(input, other, rounding_mode="floor")


@_also_on_numbers
@in_pytorch(Tensor.sub, Tensor.subtract)
@keywords()
def sub(input: Term, other: Term, *, alpha: float | None = None) -> Tensor:
    """`input - alpha * other`, of anything but booleans."""
    for term in (input, other):
        if type(term) is bool or getattr(term, "dtype", None) is dtypes.bool:
            raise RuntimeError("booleans cannot be subtracted: use ~, ^ or logical_not instead")
    return pointwise.sub(input, other, alpha=alpha)


@in_pytorch(Tensor.clamp, Tensor.clip)
@keywords()
def clamp(input: Tensor, min: Term | None = None, max: Term | None = None) -> Tensor:
    """Limit each element to `[min, max]`, in the dtype that all three are promoted to."""
    require_tensors(input)
    bounds = [bound for bound in (min, max) if bound is not None]
    if not input.is_floating_point() or any(isinstance(bound, Tensor) for bound in bounds):
        input = input.to(result_type(input, *bounds))
    return pointwise.clamp(input, min, max)


@in_pytorch(Tensor.clamp_min)
@keywords()
def clamp_min(input: Tensor, min: Term) -> Tensor:
    """`clamp`, from below."""
    return clamp(input, min=min)


@in_pytorch(Tensor.clamp_max)
@keywords()
def clamp_max(input: Tensor, max: Term) -> Tensor:
    """`clamp`, from above."""
    return clamp(input, max=max)


@in_pytorch(Tensor.isclose)
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether `|input - other| <= atol + rtol * |other|`."""
    return logic.isclose(input, other, atol, rtol, equal_nan)


@in_pytorch(Tensor.allclose)
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds for every element."""
    return logic.allclose(input, other, atol, rtol, equal_nan)


@in_pytorch(Tensor.cross)
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """The cross product, of two tensors of one rank."""
    require_tensors(input, other)
    if input.ndim != other.ndim:
        raise RuntimeError(f"cross needs one rank, but got {input._shape} and {other._shape}")
    return linalg.cross(input, other, dim)


@in_pytorch(Tensor.where)
def _where(self: Tensor, condition: Tensor, other: Term) -> Any:
    return logic.where(condition, self, other)


def _comparison(compare: F, operator_member: Any, *members: Any) -> F:
    """PyTorch first wraps an int into the range of a narrow tensor: 256 is 0 beside uint8."""

    @functools.wraps(compare)
    def form(input: Term, other: Term, **options: Any) -> Tensor:
        if type(other) is int and isinstance(input, Tensor) and input.dtype in _NARROW:
            other = np.array(other).astype(input.dtype.numpy).item()
        return compare(input, other, **options)

    in_pytorch(operator_member)(operator(form))
    return cast(F, in_pytorch(*members)(form))


eq = _comparison(logic.eq, Tensor.__eq__, Tensor.eq)
ge = _comparison(logic.ge, Tensor.__ge__, Tensor.ge, Tensor.greater_equal)
gt = _comparison(logic.gt, Tensor.__gt__, Tensor.gt, Tensor.greater)
le = _comparison(logic.le, Tensor.__le__, Tensor.le, Tensor.less_equal)
lt = _comparison(logic.lt, Tensor.__lt__, Tensor.lt, Tensor.less)
ne = _comparison(logic.ne, Tensor.__ne__, Tensor.ne, Tensor.not_equal)

clamp_ = in_pytorch(Tensor.clamp_, Tensor.clip_)(inplace(clamp))
clamp_max_ = in_pytorch(Tensor.clamp_max_)(inplace(clamp_max))
clamp_min_ = in_pytorch(Tensor.clamp_min_)(inplace(clamp_min))
floor_divide_ = in_pytorch(Tensor.floor_divide_)(inplace(floor_divide))
sub_ = in_pytorch(Tensor.sub_)(inplace(sub))

in_pytorch(Tensor.__floordiv__)(operator(floor_divide))
in_pytorch(Tensor.__rfloordiv__)(reflected(floor_divide))
in_pytorch(Tensor.__ifloordiv__)(operator(floor_divide_))
in_pytorch(Tensor.__mod__)(operator(pointwise.remainder))
in_pytorch(Tensor.__rmod__)(reflected(pointwise.remainder))
in_pytorch(Tensor.__imod__)(operator(pointwise.remainder_))
in_pytorch(Tensor.__sub__)(operator(sub))
in_pytorch(Tensor.__rsub__)(reflected(sub))
in_pytorch(Tensor.__isub__)(operator(sub_))
