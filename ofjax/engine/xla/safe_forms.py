"""Forms of JAX's primitives that XLA computes as they are defined."""

from collections.abc import Callable, Collection
from functools import cache, lru_cache, partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import JaxprEqn, Primitive

from ofjax.engine.ir import jaxprs

Form = Callable[..., Array]
"""Takes the primitive as a function with its parameters given, and then the operands."""


def equations_for(
    equation: Any, hidden: tuple[bool, ...], is_scaling: bool, platforms: Collection[str]
) -> list[JaxprEqn]:
    """What to compile in place of an equation, with the origins of some operands hidden."""
    hidden = tuple(flag and _is_inexact(a.aval.dtype) for flag, a in zip(hidden, equation.invars))
    is_scaling = is_scaling and _is_inexact(equation.invars[0].aval.dtype)
    form = _from_zero if is_scaling else _form_for(equation, platforms)
    if not form and not any(hidden):
        return [equation]
    types, parameters = tuple(a.aval for a in equation.invars), tuple(equation.params.items())
    return jaxprs.inlined(_traced(form, equation.primitive, parameters, types, hidden), equation)


def _form_for(equation: Any, platforms: Collection[str]) -> Form | None:
    if not equation.invars or len(equation.outvars) != 1:
        return None
    source, result = equation.invars[0].aval.dtype, equation.outvars[0].aval.dtype
    if not _is_inexact(result):
        return None
    on_cpu = "cpu" in platforms and source not in (np.complex64, np.complex128)
    match equation.primitive.name:
        case "convert_element_type" if source == np.bool_:
            return _mask
        case "convert_element_type" if on_cpu and result.itemsize < min(source.itemsize, 4):
            return _outside_ynn
        case "max" | "min" | "clamp" if on_cpu:
            return _outside_ynn
        case "reduce_max" | "reduce_min" if on_cpu:
            return _extreme_with_nan
        case "cumsum" if on_cpu:
            return _monotonic_sum
        case "cumsum" | "reduce_sum" | "scatter-add" if source.itemsize < 4:
            return _in_float32
        case "div" | "sqrt" if "gpu" in platforms and source == np.float32:
            return _in_float64
    return None


@lru_cache(maxsize=4096)
def _traced(
    form: Form | None, primitive: Primitive, items: tuple, types: tuple, hidden: tuple[bool, ...]
) -> Any:
    parameters = dict(items)
    plain = partial(primitive.bind, **parameters)
    if primitive.name == "scatter-add":  # It holds a jaxpr for adding, which is of one dtype.
        del parameters["update_jaxpr"], parameters["update_consts"]
        plain = partial(lax.scatter_add, **parameters)

    def guarded(*given: Array) -> Array:
        hide: list[Callable] = [_sealed] * len(given)
        if primitive.name == "div":
            hide[1] = partial(_spread, shape=jnp.broadcast_shapes(*[x.shape for x in given]))
        operands = [each(x) if flag else x for each, x, flag in zip(hide, given, hidden)]
        return form(plain, *operands) if form else plain(*operands)

    return jax.make_jaxpr(guarded)(*types).jaxpr


@cache
def _is_inexact(dtype: np.dtype) -> bool:
    return jnp.issubdtype(dtype, jnp.inexact)


def _sealed(x: Array) -> Array:
    """`x`, rounded, and with nothing to show how it was made.

    Subtracting zero changes no number, not even -0, and the barrier hides the zero. Unlike a
    barrier on `x` itself, it lets XLA fuse. After a product it is free: they make one multiply-add.
    """
    return lax.sub(x, lax.optimization_barrier(np.zeros((), x.dtype)))


def _spread(divisor: Array, shape: tuple[int, ...]) -> Array:
    """The divisor, made to look different at every position. XLA inverts one that is broadcast."""
    axes = [axis for axis, size in enumerate(shape) if size not in (0, 1)]
    positions = [lax.broadcasted_iota(np.int32, shape, axis) for axis in axes]
    if not positions:
        return _sealed(divisor)
    never = lax.eq(reduce(lax.add, positions), np.int32(-1))  # LLVM sees this, and XLA does not.
    return lax.sub(divisor, never.astype(divisor.dtype))


def _mask(plain: Callable, x: Array) -> Array:
    """XLA turns a product with a converted mask into a select, which drops the NaN of `inf * 0`."""
    return _sealed(plain(x))


def _outside_ynn(plain: Callable, *operands: Array) -> Array:
    """The result behind a rounding that does nothing, and that YNN cannot take over.

    That library computes what leads up to a large sum. In JAX 0.10, its maxima drop NaN, and it
    skips a rounding to bfloat16.
    """
    result = plain(*operands)
    limits = jnp.finfo(result.dtype)
    return lax.reduce_precision(result, limits.nexp, limits.nmant)


def _extreme_with_nan(plain: Any, x: Array) -> Array:
    """YNN's fast maxima drop NaN. A sum of magnitudes is NaN only if one of them is."""
    total = _in_float32(partial(lax.reduce_sum, axes=plain.keywords["axes"]), lax.abs(x))
    return lax.select(lax.ne(total, total), total, plain(x))


def _monotonic_sum(plain: Any, x: Array) -> Array:
    """XLA adds in blocks, so among positive terms a total can come out below the one before it."""
    totals = plain(x.astype(np.float64)).astype(x.dtype)
    is_mixed = (x < 0).any(plain.keywords["axis"], keepdims=True)
    return jnp.where(is_mixed, totals, lax.cummax(totals, **plain.keywords))


def _from_zero(plain: Callable, x: Array) -> Array:
    """A sum starts from 0, so one of negative zeros is positive. A product would keep the sign."""
    return lax.add(_in_float32(plain, x), lax.optimization_barrier(np.zeros((), x.dtype)))


def _in_float32(plain: Callable, *operands: Array) -> Array:
    """A sum of ones in bfloat16 would stop at 256."""
    is_half = [x.dtype.itemsize < 4 and _is_inexact(x.dtype) for x in operands]
    wide = [x.astype(np.float32) if flag else x for x, flag in zip(operands, is_half)]
    return plain(*wide).astype(operands[0].dtype)


def _in_float64(plain: Callable, *operands: Array) -> Array:
    """On a GPU, XLA approximates float32 quotients and roots. The seal stops LLVM narrowing."""
    return _sealed(plain(*[x.astype(np.float64) for x in operands])).astype(np.float32)
