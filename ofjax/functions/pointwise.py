"""Arithmetic and elementary functions. Operands broadcast, and their dtypes are promoted."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ofjax.core.checks import checked
from ofjax.core.dispatch import Operand, dispatch
from ofjax.core.mutation import inplace
from ofjax.core.tensor_base import TensorBase
from ofjax.engine.value import Number
from ofjax_ops import checks
from ofjax_ops import pointwise as ops

if TYPE_CHECKING:
    from ofjax._tensor import Tensor

    Term = Tensor | Number


def _is_inexact(term: Term) -> bool:
    if isinstance(term, TensorBase):
        return term.dtype.is_inexact
    return np.asarray(term).dtype.kind in "fc"


def _check_alpha(input: Term, other: Term, alpha: Number) -> None:
    if _is_inexact(alpha) and not (_is_inexact(input) or _is_inexact(other)):
        raise RuntimeError(f"for integer tensors, alpha must be an integer, but got {alpha}")


def add(input: Term, other: Term, *, alpha: Number | None = None) -> Tensor:
    """`input + alpha * other`.

    >>> flow.add(flow.tensor([1, 2]), 0.5)
    tensor([1.5000, 2.5000], dtype=oneflow.float32)
    """
    if alpha is None:
        return dispatch(ops.add, input, other)
    _check_alpha(input, other, alpha)
    return dispatch(ops.add_scaled, input, other, alpha)


def sub(input: Term, other: Term, *, alpha: Number | None = None) -> Tensor:
    """`input - alpha * other`."""
    return dispatch(ops.sub, input, other) if alpha is None else add(input, other, alpha=-alpha)


def mul(input: Term, other: Term) -> Tensor:
    """`input * other`."""
    return dispatch(ops.mul, input, other)


def _divisor(input: Term, other: Term) -> Operand:
    """XLA would give -1 for an integer divided by zero."""
    if _is_inexact(input) or _is_inexact(other):
        return other
    message = "integer division or remainder by zero"
    if isinstance(other, TensorBase):
        return checked(other, lambda _: ZeroDivisionError(message), checks.is_not_zero)
    if other == 0:
        raise ZeroDivisionError(message)
    return other


def div(input: Term, other: Term, *, rounding_mode: str | None = None) -> Tensor:
    """`input / other`, which is float32 for integers; or rounded, by "trunc" or "floor"."""
    if rounding_mode is None:
        return dispatch(ops.div, input, other)
    if rounding_mode not in ("trunc", "floor"):
        raise RuntimeError(f"rounding_mode is None, 'trunc' or 'floor', not {rounding_mode!r}")
    to_zero = rounding_mode == "trunc"
    return dispatch(ops.divide_rounding, input, _divisor(input, other), to_zero=to_zero)


def floor_divide(input: Term, other: Term) -> Tensor:
    """`input // other`. As in OneFlow, floats round down and integers round towards zero.

    >>> (flow.tensor([-3]) // 2).item(), (flow.tensor([-3.0]) // 2).item()
    (-1, -2.0)
    """
    is_inexact = _is_inexact(input) or _is_inexact(other)
    return div(input, other, rounding_mode="floor" if is_inexact else "trunc")


def fmod(input: Term, other: Term) -> Tensor:
    """`input % other`. As in OneFlow, the remainder has the sign of `input`."""
    return dispatch(ops.fmod, input, _divisor(input, other))


def pow(input: Term, exponent: Term) -> Tensor:
    """`input ** exponent`."""
    if isinstance(exponent, int | float) and _is_inexact(input):
        # The only numbers that select a program: the general power is many times slower.
        if exponent in (2, 3, -1):
            return dispatch(ops.integer_pow, input, exponent=int(exponent))
        if exponent in (0.5, -0.5):
            return dispatch(ops.sqrt if exponent > 0 else ops.rsqrt, input)
    return dispatch(ops.pow, input, exponent)


def square(input: Tensor) -> Tensor:
    """`input * input`."""
    return dispatch(ops.integer_pow, input, exponent=2)


def maximum(input: Term, other: Term) -> Tensor:
    """The larger of each pair. A tie shares the gradient equally."""
    return dispatch(ops.maximum, input, other)


def minimum(input: Term, other: Term) -> Tensor:
    """The smaller of each pair. A tie shares the gradient equally."""
    return dispatch(ops.minimum, input, other)


def clamp(input: Tensor, min: Term | None = None, max: Term | None = None) -> Tensor:
    """Limit each element to `[min, max]`. As in OneFlow, an integer tensor stays one.

    >>> flow.tensor([-2.0, 0.5, 2.0]).clamp(-1, 1).tolist()
    [-1.0, 0.5, 1.0]
    """
    if min is None and max is None:
        raise RuntimeError("clamp needs at least one of min and max")
    return dispatch(ops.clamp, input, min, max)


def clamp_min(input: Tensor, min: Term) -> Tensor:
    """Raise each element to at least `min`."""
    return clamp(input, min=min)


def clamp_max(input: Tensor, max: Term) -> Tensor:
    """Lower each element to at most `max`."""
    return clamp(input, max=max)


def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
    return dispatch(ops.addcmul, input, tensor1, tensor2, value)


def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
    return dispatch(ops.addcdiv, input, tensor1, tensor2, value)


def lerp(input: Tensor, end: Tensor, weight: Term) -> Tensor:
    """Move from `input` towards `end` by the fraction `weight`."""
    return dispatch(ops.lerp, input, end, weight)


def neg(input: Tensor) -> Tensor:
    """`-input`."""
    return dispatch(ops.neg, input)


def abs(input: Tensor) -> Tensor:
    """The magnitude. Its slope at 0 is 0."""
    return dispatch(ops.abs, input)


def sign(input: Tensor) -> Tensor:
    """-1, 0 or 1, by the sign of each element."""
    return dispatch(ops.sign, input)


def reciprocal(input: Tensor) -> Tensor:
    """`1 / input`."""
    return dispatch(ops.reciprocal, input)


def sqrt(input: Tensor) -> Tensor:
    """The square root."""
    return dispatch(ops.sqrt, input)


def rsqrt(input: Tensor) -> Tensor:
    """`1 / sqrt(input)`."""
    return dispatch(ops.rsqrt, input)


def exp(input: Tensor) -> Tensor:
    """The exponential."""
    return dispatch(ops.exp, input)


def expm1(input: Tensor) -> Tensor:
    """`exp(input) - 1`, accurate near 0."""
    return dispatch(ops.expm1, input)


def log(input: Tensor) -> Tensor:
    """The natural logarithm."""
    return dispatch(ops.log, input)


def log1p(input: Tensor) -> Tensor:
    """`log(1 + input)`, accurate near 0."""
    return dispatch(ops.log1p, input)


def log2(input: Tensor) -> Tensor:
    """The logarithm to base 2."""
    return dispatch(ops.log2, input)


def sin(input: Tensor) -> Tensor:
    """The sine."""
    return dispatch(ops.sin, input)


def cos(input: Tensor) -> Tensor:
    """The cosine."""
    return dispatch(ops.cos, input)


def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return dispatch(ops.tanh, input)


def sigmoid(input: Tensor) -> Tensor:
    """`1 / (1 + exp(-input))`."""
    return dispatch(ops.sigmoid, input)


def erf(input: Tensor) -> Tensor:
    """The error function."""
    return dispatch(ops.erf, input)


def erfinv(input: Tensor) -> Tensor:
    """The inverse of the error function."""
    return dispatch(ops.erfinv, input)


def frac(input: Tensor) -> Tensor:
    """The fractional part, with the sign of the input. Its slope is 1.

    >>> flow.frac(flow.tensor([1.5, -2.25])).tolist()
    [0.5, -0.25]
    """
    return dispatch(ops.frac, input)


def floor(input: Tensor) -> Tensor:
    """Round down."""
    return dispatch(ops.floor, input)


def ceil(input: Tensor) -> Tensor:
    """Round up."""
    return dispatch(ops.ceil, input)


def round(input: Tensor) -> Tensor:
    """Round to the nearest integer, and halves to the even one."""
    return dispatch(ops.round, input)


abs_ = inplace(abs)
add_ = inplace(add)
addcdiv_ = inplace(addcdiv)
addcmul_ = inplace(addcmul)
ceil_ = inplace(ceil)
clamp_ = inplace(clamp)
clamp_max_ = inplace(clamp_max)
clamp_min_ = inplace(clamp_min)
cos_ = inplace(cos)
div_ = inplace(div)
erf_ = inplace(erf)
erfinv_ = inplace(erfinv)
exp_ = inplace(exp)
expm1_ = inplace(expm1)
floor_ = inplace(floor)
floor_divide_ = inplace(floor_divide)
fmod_ = inplace(fmod)
frac_ = inplace(frac)
lerp_ = inplace(lerp)
log_ = inplace(log)
log1p_ = inplace(log1p)
log2_ = inplace(log2)
mul_ = inplace(mul)
neg_ = inplace(neg)
pow_ = inplace(pow)
reciprocal_ = inplace(reciprocal)
round_ = inplace(round)
rsqrt_ = inplace(rsqrt)
sigmoid_ = inplace(sigmoid)
sign_ = inplace(sign)
sin_ = inplace(sin)
sqrt_ = inplace(sqrt)
square_ = inplace(square)
sub_ = inplace(sub)
tanh_ = inplace(tanh)
