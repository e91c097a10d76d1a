"""Arithmetic and elementary functions. At kinks, the slopes are OneFlow's and not JAX's."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from ofjax_ops.declaration import BOTH, EITHER, FIRST, Cast, OnRanks, Precision, pointwise

_floating = pointwise(Cast.FLOAT)
_arithmetic = pointwise(Cast.ARITHMETIC)
_any_floating = pointwise(Cast.FLOAT, complex=True)
_any_arithmetic = pointwise(Cast.ARITHMETIC, complex=True)
# Their results can outgrow half precision.
_growing = pointwise(Cast.ARITHMETIC, complex=True, precision=Precision.FULL)
_growing_floating = pointwise(Cast.FLOAT, complex=True, precision=Precision.FULL)
_additive = pointwise(Cast.ARITHMETIC, complex=True, on_ranks=OnRanks(BOTH))

add = pointwise(Cast.ARITHMETIC, complex=True, passes_gradient=True, on_ranks=OnRanks(BOTH))(
    jnp.add
)
mul = pointwise(Cast.ARITHMETIC, complex=True, on_ranks=OnRanks(EITHER))(jnp.multiply)
neg = pointwise(Cast.ARITHMETIC, complex=True, on_ranks=OnRanks(FIRST))(jnp.negative)
fmod = _arithmetic(jnp.fmod)
remainder = _arithmetic(jnp.remainder)
maximum = _arithmetic(jnp.maximum)
minimum = _arithmetic(jnp.minimum)
exp = _growing_floating(lax.exp)
exp2 = _floating(lax.exp2)
expm1 = _growing_floating(lax.expm1)
log = _growing_floating(lax.log)
log1p = _growing_floating(lax.log1p)
log2 = _growing_floating(jnp.log2)
log10 = _growing_floating(jnp.log10)
logaddexp = _floating(jnp.logaddexp)
sqrt = _any_floating(lax.sqrt)
rsqrt = _growing_floating(lax.rsqrt)
reciprocal = _growing_floating(jnp.reciprocal)
sigmoid = _any_floating(lax.logistic)
floor = _arithmetic(jnp.floor)
ceil = _arithmetic(jnp.ceil)
round = _arithmetic(jnp.round)
trunc = _arithmetic(jnp.trunc)


def _is_inexact(x: Array) -> bool:
    return jnp.issubdtype(x.dtype, jnp.inexact)


def convert(x: Array, dtype: jnp.dtype) -> Array:
    """Cast as C does on x86: an integer that does not fit wraps, where XLA would saturate."""
    if x.dtype.kind == "c" and not jnp.issubdtype(dtype, jnp.complexfloating):
        x = x != 0 if jnp.issubdtype(dtype, jnp.bool) else x.real
    if _is_inexact(x) and jnp.issubdtype(dtype, jnp.integer):
        x = x.astype(jnp.promote_types(x.dtype, jnp.float32))
        x = jnp.where(jnp.abs(x) < 2.0**63, x.astype(jnp.int64), jnp.iinfo(jnp.int64).min)
    return x.astype(dtype)


@pointwise(Cast.NONE, complex=True, on_ranks=OnRanks(FIRST, copies=True))
def cast(x: Array, *, dtype: jnp.dtype) -> Array:
    """Change the dtype."""
    return convert(x, dtype)


@pointwise(Cast.FIRST, complex=True, on_ranks=OnRanks(reads_from=1))
def overwrite(old: Array, new: Array) -> Array:
    """`new`, in the shape and dtype of `old`, which gets a gradient of zero."""
    return new


@_additive
def sub(x: Array, y: Array) -> Array:
    """`x - y`. For booleans, which OneFlow allows, that is `x` without `y`."""
    return x & ~y if x.dtype == bool else x - y


@pointwise(Cast.FLOAT, complex=True, on_ranks=OnRanks(FIRST))
def div(x: Array, y: Array) -> Array:
    """`x / y`. Use it in other ops too, wherever the divisor has a gradient."""
    return _quotient(x, y)


@jax.custom_jvp
def _quotient(x: Array, y: Array) -> Array:
    return x / y


# JAX's own slope has `y ** -2` in it, which overflows or vanishes long before the true one does.
_quotient.defjvps(
    lambda tangent, z, x, y: _quotient(tangent, y),
    lambda tangent, z, x, y: -tangent * _quotient(z, y),
)


def one_minus_square(x: Array) -> Array:
    """As two factors. Near 1 the plain form cancels, by more or less as its square is fused."""
    return (1 - x) * (1 + x)


@_any_floating
def tanh(x: Array) -> Array:
    """The hyperbolic tangent. Use it in other ops too."""
    return _tanh(x)


# JAX 0.10 adds two products with the gradient, which cancel, and make NaN of an infinite one.
_tanh = jax.custom_jvp(lax.tanh)
_tanh.defjvps(lambda tangent, y, x: tangent * one_minus_square(y))


@_additive
def add_scaled(x: Array, y: Array, alpha: Array) -> Array:
    """`x + alpha * y`."""
    return x + alpha * y


@_any_arithmetic
def addcmul(x: Array, y: Array, z: Array, value: Array) -> Array:
    """`x + value * y * z`."""
    return x + value * y * z


@_any_floating
def addcdiv(x: Array, y: Array, z: Array, value: Array) -> Array:
    """`x + value * y / z`."""
    return x + div(value * y, z)


@_floating
def lerp(start: Array, end: Array, weight: Array) -> Array:
    """Interpolate from the nearer end, so that weights 0 and 1 are both exact."""
    gap = end - start
    return jnp.where(weight < 0.5, start + weight * gap, end - (1 - weight) * gap)


@_arithmetic
def divide_rounding(x: Array, y: Array, *, to_zero: bool) -> Array:
    """The quotient, rounded towards zero or down."""
    x, y = lax.stop_gradient(x), lax.stop_gradient(y)
    if to_zero:
        return jnp.trunc(x / y) if _is_inexact(x) else lax.div(x, y)
    return jnp.where(y == 0, x / y, x // y) if _is_inexact(x) else x // y


@_growing
def pow(base: Array, exponent: Array) -> Array:
    """`base ** exponent`. A negative power of an integer is truncated."""
    if _is_inexact(base):
        # The slope of x ** 0 is 0 at x = 0 too, where the formula gives 0 * inf.
        return jnp.power(jnp.where(exponent == 0, lax.stop_gradient(base), base), exponent)
    power = jnp.power(base, jnp.abs(exponent))
    return jnp.where((exponent < 0) & (jnp.abs(base) != 1), 0, power)


@_growing
def integer_pow(x: Array, *, exponent: int) -> Array:
    """A power by multiplication, many times faster than `pow`."""
    return x**exponent


@_any_arithmetic
def abs(x: Array) -> Array:
    """The magnitude, with a slope of 0 at 0."""
    return magnitude(x) if _is_inexact(x) else jnp.abs(x)


@jax.custom_jvp
def magnitude(x: Array) -> Array:
    """`abs` for floats and complex numbers, for use inside other ops."""
    return jnp.abs(x)


def _direction(x: Array, size: Array) -> Array:
    return div(x, jnp.where(size == 0, 1, size)) if x.dtype.kind == "c" else sign(x)


magnitude.defjvps(lambda tangent, size, x: (_direction(x, size).conj() * tangent).real)


@_floating
def copysign(x: Array, y: Array) -> Array:
    """The magnitude of `x` with the sign of `y`."""
    return jnp.where(jnp.signbit(y), -magnitude(x), magnitude(x))


@pointwise(Cast.FIRST)
def nan_to_num(x: Array, nan: Array, high: Array | None, low: Array | None) -> Array:
    """Replace NaN and the infinities, the latter by default with the dtype's limits."""
    if not _is_inexact(x):
        return x
    limits = jnp.finfo(x.dtype)
    bound = jnp.where(
        x > 0, limits.max if high is None else high, limits.min if low is None else low
    )
    return jnp.where(jnp.isfinite(x), x, jnp.where(jnp.isnan(x), nan, bound))


@_arithmetic
def frac(x: Array) -> Array:
    """What truncation takes away."""
    return x - jnp.trunc(lax.stop_gradient(x))


@_arithmetic
def sign(x: Array) -> Array:
    """-1, 0 or 1, and 0 for NaN."""
    return x if x.dtype == bool else (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)


@pointwise(Cast.NONE)
def clamp(x: Array, low: Array | None, high: Array | None) -> Array:
    """Limit `x` to a range, in its own dtype. At an edge, all of the gradient goes to `x`."""
    # Unlike `convert`, `astype` turns an infinite bound into an integer dtype's limit.
    if low is not None:
        x = jnp.where((x < low.astype(_comparable(x))) | jnp.isnan(low), low.astype(x.dtype), x)
    if high is not None:
        x = jnp.where((x > high.astype(_comparable(x))) | jnp.isnan(high), high.astype(x.dtype), x)
    return x


def _comparable(x: Array) -> jnp.dtype:
    return x.dtype if _is_inexact(x) else jnp.dtype(jnp.int64)


@pointwise(Cast.NONE, precision=Precision.HALF)
def in_half_precision(x: Array) -> Array:
    """`x`, which autocast narrows."""
    return x


@pointwise(Cast.NONE, precision=Precision.FULL)
def in_full_precision(x: Array) -> Array:
    """`x`, which autocast widens."""
    return x
