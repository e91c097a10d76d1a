"""Comparisons, boolean algebra and selection."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ofjax.core.dispatch.dispatcher import dispatch
from ofjax.core.tensor.base import require_tensors
from ofjax.core.tensor.mutation import inplace
from ofjax.functions.indexing import nonzero
from ofjax.functions.keywords import keywords
from ofjax_ops import logic as ops

if TYPE_CHECKING:
    from ofjax._tensor import Tensor
    from ofjax.functions.pointwise import Term


@keywords()
def eq(input: Term, other: Term) -> Tensor:
    """`input == other`, for each element."""
    return dispatch(ops.eq, input, other)


@keywords()
def ne(input: Term, other: Term) -> Tensor:
    """`input != other`, for each element."""
    return dispatch(ops.ne, input, other)


@keywords()
def lt(input: Term, other: Term) -> Tensor:
    """`input < other`, for each element."""
    return dispatch(ops.lt, input, other)


@keywords()
def le(input: Term, other: Term) -> Tensor:
    """`input <= other`, for each element."""
    return dispatch(ops.le, input, other)


@keywords()
def gt(input: Term, other: Term) -> Tensor:
    """`input > other`, for each element."""
    return dispatch(ops.gt, input, other)


@keywords()
def ge(input: Term, other: Term) -> Tensor:
    """`input >= other`, for each element."""
    return dispatch(ops.ge, input, other)


@keywords()
def logical_and(input: Term, other: Term) -> Tensor:
    """Whether both elements are other than zero."""
    return dispatch(ops.logical_and, input, other)


@keywords()
def logical_or(input: Term, other: Term) -> Tensor:
    """Whether either element is other than zero."""
    return dispatch(ops.logical_or, input, other)


@keywords()
def logical_xor(input: Term, other: Term) -> Tensor:
    """Whether just one of the two elements is other than zero."""
    return dispatch(ops.logical_xor, input, other)


@keywords()
def bitwise_and(input: Term, other: Term) -> Tensor:
    """`input & other`, for integers and booleans."""
    return dispatch(ops.bitwise_and, input, other)


@keywords()
def bitwise_or(input: Term, other: Term) -> Tensor:
    """`input | other`, for integers and booleans."""
    return dispatch(ops.bitwise_or, input, other)


@keywords()
def bitwise_xor(input: Term, other: Term) -> Tensor:
    """`input ^ other`, for integers and booleans."""
    return dispatch(ops.bitwise_xor, input, other)


@keywords()
def bitwise_left_shift(input: Term, other: Term) -> Tensor:
    """`input << other`, for integers."""
    return dispatch(ops.bitwise_left_shift, input, other)


@keywords()
def bitwise_right_shift(input: Term, other: Term) -> Tensor:
    """`input >> other`, for integers."""
    return dispatch(ops.bitwise_right_shift, input, other)


@keywords()
def logical_not(input: Tensor) -> Tensor:
    """Whether each element is zero."""
    return dispatch(ops.logical_not, input)


@keywords()
def bitwise_not(input: Tensor) -> Tensor:
    """`~input`, for integers and booleans."""
    return dispatch(ops.bitwise_not, input)


@keywords()
def isnan(input: Tensor) -> Tensor:
    """Whether each element is NaN."""
    return dispatch(ops.isnan, input)


@keywords()
def isinf(input: Tensor) -> Tensor:
    """Whether each element is infinite."""
    return dispatch(ops.isinf, input)


@keywords()
def isposinf(input: Tensor) -> Tensor:
    """Whether each element is infinite and positive."""
    return isinf(input) & gt(input, 0)


@keywords()
def isneginf(input: Tensor) -> Tensor:
    """Whether each element is infinite and negative."""
    return isinf(input) & lt(input, 0)


@keywords()
def isfinite(input: Tensor) -> Tensor:
    """Whether each element is neither infinite nor NaN."""
    return dispatch(ops.isfinite, input)


@keywords()
def isclose(
    input: Tensor, other: Tensor, atol: float = 1e-8, rtol: float = 1e-5, equal_nan: bool = False
) -> Tensor:
    """Whether `|input - other| <= atol + rtol * |other|`. As in OneFlow, `atol` comes first."""
    return dispatch(ops.isclose, input, other, atol, rtol, equal_nan=equal_nan)


def allclose(
    input: Tensor, other: Tensor, atol: float = 1e-8, rtol: float = 1e-5, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds for every element."""
    return isclose(input, other, atol, rtol, equal_nan).all().item()


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and elements."""
    require_tensors(input, other)
    return input._shape == other._shape and eq(input, other).all().item()


def _check_mask(name: str, mask: Tensor) -> None:
    require_tensors(mask)
    if mask.dtype.is_inexact:
        raise RuntimeError(f"{name} needs a bool or integer mask, but got {mask.dtype}")


@keywords(input="x", other="y")
def where(condition: Tensor, x: Term | None = None, y: Term | None = None) -> Any:
    """`x` where the condition holds and `y` elsewhere. Alone, the indices at which it holds.

    >>> x = flow.tensor([-1.0, 2.0])
    >>> flow.where(x > 0, x, 0.0).tolist()
    [0.0, 2.0]
    """
    if x is None and y is None:
        return nonzero(condition, as_tuple=True)
    if x is None or y is None:
        raise TypeError("where needs both x and y, or neither")
    _check_mask("where", condition)
    return dispatch(ops.where, condition, x, y)


@keywords()
def masked_fill(input: Tensor, mask: Tensor, value: Term) -> Tensor:
    """The input, with `value` wherever the mask holds."""
    _check_mask("masked_fill", mask)
    return dispatch(ops.masked_fill, input, mask, value)


@keywords()
def fmax(input: Tensor, other: Tensor) -> Tensor:
    """The larger of each pair, or the one that is not NaN."""
    return where(ge(input, other) | isnan(other), input, other)


@keywords()
def fmin(input: Tensor, other: Tensor) -> Tensor:
    """The smaller of each pair, or the one that is not NaN."""
    return where(le(input, other) | isnan(other), input, other)


bitwise_and_ = inplace(bitwise_and)
bitwise_or_ = inplace(bitwise_or)
bitwise_xor_ = inplace(bitwise_xor)
masked_fill_ = inplace(masked_fill)
bitwise_not_ = inplace(bitwise_not)
eq_ = inplace(eq)
ge_ = inplace(ge)
gt_ = inplace(gt)
le_ = inplace(le)
logical_and_ = inplace(logical_and)
logical_not_ = inplace(logical_not)
logical_or_ = inplace(logical_or)
logical_xor_ = inplace(logical_xor)
lt_ = inplace(lt)
ne_ = inplace(ne)
