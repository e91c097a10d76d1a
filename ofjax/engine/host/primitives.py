"""JAX's primitives in NumPy, with XLA's semantics.

A rule takes a primitive's operands and parameters. It returns an array, or a list of them, which
the evaluator casts to the traced dtypes. Only the `UPDATES` write to an operand. A primitive
without a rule is no error: the ops that use it run in XLA.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax.numpy as jnp
import numpy as np
from numpy import ndarray as Array

from ofjax.engine.host import indexing, parallel
from ofjax.engine.host.convolution import convolve
from ofjax.engine.host.products import dot_general

Axes = tuple[int, ...]

_MANY, _SHORT_ROW, _PIECE, _LONG_ROW = 2**13, 16, 64, 2**11  # Elements.
_ERF = (
    1.41898639e-7,
    -5.66910512e-6,
    8.76402701e-5,
    -6.19790459e-4,
    -1.91826199e-4,
    0.102769054,
    1.12837923,
)


def _broadcast_in_dim(x: Array, *, shape: Axes, broadcast_dimensions: Axes, **_: Any) -> Array:
    if not shape:  # A trace at shape () stands for every shape.
        return x
    if x.size == math.prod(shape) > 0:
        return x.reshape(shape)
    sizes = dict(zip(broadcast_dimensions, x.shape))
    aligned = x.reshape([sizes.get(axis, 1) for axis in range(len(shape))])
    if not (aligned.flags.c_contiguous and aligned.size):
        return np.broadcast_to(aligned, shape)
    strides = [stride if size > 1 else 0 for stride, size in zip(aligned.strides, aligned.shape)]
    return np.ndarray(shape, x.dtype, aligned, 0, strides)  # A fifth of the time.


def _reshape(x: Array, *, new_sizes: Axes, dimensions: Axes | None, **_: Any) -> Array:
    return (x if dimensions is None else x.transpose(dimensions)).reshape(new_sizes)


def _slice(x: Array, *, start_indices: Axes, limit_indices: Axes, strides: Axes | None) -> Array:
    key: tuple = (*map(slice, start_indices, limit_indices, strides or (1,) * x.ndim), ...)
    return x[key]


def _concatenate(*parts: Array, dimension: int) -> Array:
    if dimension or min(x.size for x in parts) < parallel.MIN_ELEMENTS // 2:
        return np.concatenate(parts, dimension)
    ends = np.cumsum([len(x) for x in parts])
    out = np.empty((ends[-1], *parts[0].shape[1:]), parts[0].dtype)
    parallel.each(lambda pair: np.copyto(*pair), list(zip(np.split(out, ends[:-1]), parts)))
    return out


def _iota(*, dtype: np.dtype, shape: Axes, dimension: int, **_: Any) -> Array:
    counting = np.arange(shape[dimension]).astype(dtype)
    return _broadcast_in_dim(counting, shape=shape, broadcast_dimensions=(dimension,))


def _select_n(which: Array, *cases: Array) -> Array:
    if which.dtype != bool:
        return np.choose(which, cases)
    if which.size >= _MANY and cases[0].shape == which.shape and not which.any():
        return cases[0].copy("K")  # As in the guards against NaN, and against negative indices.
    if which.size >= _MANY and cases[0].dtype == np.float32:
        # `where` branches on each element, and so is slow on the mask of a ReLU.
        bits = [case.view(np.int32) for case in cases]
        for side in (0, 1):
            if not any(bits[side].strides) and not bits[side].flat[0]:
                kept = ~which if side else which
                return apply(np.multiply, np.int32, None, bits[1 - side], kept).view(np.float32)
    return np.where(which, cases[1], cases[0])


def apply(ufunc: Callable, dtype: Any, dead: int | None, *arrays: Array) -> Array:
    """An elementwise function: on all cores if that pays, and perhaps over a `dead` operand."""
    largest = arrays[0] if arrays[0].size >= arrays[-1].size else arrays[-1]
    if largest.size < _MANY or np.broadcast(*arrays).shape != largest.shape:
        return ufunc(*arrays)
    out = None if dead is None or arrays[dead].shape != largest.shape else arrays[dead]
    if ufunc in (np.maximum, np.minimum):  # These are not vectorised for a single number.
        arrays = tuple(x if x.ndim else x.repeat(largest.shape[-1]) for x in arrays)
    if rows := _in_long_rows(largest, arrays):
        return apply(ufunc, dtype, dead, *rows).reshape(largest.shape)
    if largest.size < 4 * parallel.MIN_ELEMENTS:
        return ufunc(*arrays, out=out)
    like = min(arrays, key=lambda x: (x.shape != largest.shape, 0 in x.strides))
    if out is None:
        out = np.empty_like(like, dtype, "C" if 0 in like.strides else "K")
    return parallel.elementwise(ufunc, out, *arrays)


def _in_long_rows(largest: Array, arrays: tuple[Array, ...]) -> list[Array] | None:
    """An array and a vector for its channels, as several positions to a row. None for others.

    NumPy starts a loop for each row, which takes as long as some fifty elements.
    """
    width = largest.shape[-1]
    repeats = math.gcd(largest.size // width, max(_LONG_ROW >> width.bit_length(), 1))
    if len(arrays) != 2 or repeats == 1 or width == 1 or not largest.flags.c_contiguous:
        return None
    vector = arrays[arrays[0] is largest]
    if not (vector.ndim and vector.size == vector.shape[-1] == width):
        return None
    row = vector.reshape(1, width).repeat(repeats, 0).ravel()
    return [x.reshape(-1, row.size) if x is largest else row for x in arrays]


def _convert(x: Array, *, new_dtype: np.dtype, **_: Any) -> Array:
    if x.dtype.char in "?ilfd" and new_dtype.char in "fd":  # The common case needs no care.
        return x
    if np.dtype(new_dtype).kind in "iu" and jnp.issubdtype(x.dtype, jnp.floating):
        limits = np.iinfo(new_dtype)
        if x.size and limits.min <= float(x.min()) and float(x.max()) <= limits.max:
            return x.astype(new_dtype)
        wide = x.astype(np.float64)  # XLA saturates, and maps NaN to 0.
        inside = np.where(np.isnan(wide), 0, wide).astype(new_dtype)
        return np.where(
            wide >= limits.max, limits.max, np.where(wide <= limits.min, limits.min, inside)
        )
    if x.dtype.kind == "c" and np.dtype(new_dtype).kind != "c":
        x = x.real
    if new_dtype in (np.float16, jnp.bfloat16) and x.dtype != new_dtype:
        x = x.astype(np.float32, copy=False)  # XLA and PyTorch round twice.
    elif x.dtype == np.uint8:  # A permuted image is cheapest to put in order while it is narrow.
        x = np.asarray(x, order="C")
    return x.astype(new_dtype, copy=False)


def _bitcast(x: Array, *, new_dtype: np.dtype) -> Array:
    """A narrower dtype adds a last axis, and a wider one uses it up."""
    width = np.dtype(new_dtype).itemsize
    rows = np.ascontiguousarray(x if width > x.itemsize else x[..., None]).view(new_dtype)
    return rows if width < x.itemsize else rows[..., 0]


def _complex(real: Array, imaginary: Array) -> Array:
    # Not `real + 1j * imaginary`, in which an infinite part makes the other NaN.
    parts = np.stack(np.broadcast_arrays(real, imaginary), -1)
    return parts.view(np.result_type(parts, np.complex64))[..., 0]


def _div(x: Array, y: Array) -> Array:
    """Of integers. The evaluator has `np.divide` for the rest."""
    return np.where(y == 0, ~np.zeros_like(x), (x - np.fmod(x, y)) // y)


def _rem(x: Array, y: Array) -> Array:
    return np.where(y == 0, x, np.fmod(x, y)) if x.dtype.kind in "iu" else np.fmod(x, y)


def _round(x: Array, *, rounding_method: Any) -> Array:
    if rounding_method.name == "TO_NEAREST_EVEN":
        return np.rint(x)
    whole = np.trunc(x)
    return whole + np.sign(x) * (np.abs(x - whole) >= 0.5)


def _shift_right_logical(x: Array, bits: Array) -> Array:
    unsigned = np.dtype(f"u{x.itemsize}")
    return (x.astype(unsigned, copy=False) >> bits.astype(unsigned)).astype(x.dtype, copy=False)


def _special(name: str, *operands: Array, **_: Any) -> Array:
    import scipy.special  # It is slow to import, so this waits for a use.

    return getattr(scipy.special, name)(*operands)


def _erf(x: Array) -> Array:
    """In float32, `tanh` of a fitted polynomial: within 3e-7, and three times as fast as SciPy."""
    if x.dtype != np.float32:
        return _special("erf", x)
    result = np.minimum(np.maximum(x, -5), 5, out=np.empty(x.shape, x.dtype))
    flat = result.reshape(-1)

    def compute(start: int) -> None:
        block = flat[start : start + parallel.MIN_ELEMENTS]
        square = block * block
        total = square * _ERF[0]
        for coefficient in _ERF[1:-1]:
            total += coefficient
            total *= square
        total += _ERF[-1]
        np.tanh(np.multiply(total, block, out=total), out=block)

    parallel.each(compute, range(0, flat.size, parallel.MIN_ELEMENTS))
    return result


def _reduce_sum(x: Array, *, axes: Axes, **_: Any) -> Array:
    """Only along its last axes does NumPy add pairwise. Elsewhere float32 would drift."""
    if x.dtype == np.float32 and x.size >= _MANY and x.flags.c_contiguous:
        if axes == tuple(range(x.ndim - len(axes), x.ndim)):
            return x.sum(axes)
        if axes == tuple(range(len(axes))):  # Short runs cannot drift, and make long loops.
            count, rest = math.prod(x.shape[: len(axes)]), x.shape[len(axes) :]
            runs = x.reshape(math.gcd(count, 32), -1).sum(0)
            return runs.reshape(-1, *rest).sum(0, np.float64)
    return np.add.reduce(x, axes, np.float64 if x.dtype.kind == "f" else x.dtype)


def _reduce_extreme(x: Array, *, largest: bool, axes: Axes, **_: Any) -> Array:
    if x.size >= _MANY and axes == (x.ndim - 1,) and x.shape[-1] <= _SHORT_ROW:
        return reduce(np.maximum if largest else np.minimum, np.unstack(x, axis=-1)[1:], x[..., 0])
    if x.dtype.kind in "iu":
        low, high = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    else:
        low, high = (False, True) if x.dtype == bool else (-np.inf, np.inf)  # type: ignore[assignment]
    return x.max(axes, initial=low) if largest else x.min(axes, initial=high)


def _cumulative(ufunc: np.ufunc, x: Array, *, axis: int, reverse: bool) -> Array:
    if reverse:
        return np.flip(_cumulative(ufunc, np.flip(x, axis), axis=axis, reverse=False), axis)
    is_float, is_long = x.dtype.kind == "f", x.ndim > 1 and x.shape[axis] >= 4 * _PIECE
    if ufunc is np.add and is_float and is_long and x.size >= 2 * parallel.MIN_ELEMENTS:
        return _running_sums(x.swapaxes(axis, -1)).swapaxes(axis, -1)
    return ufunc.accumulate(x, axis, np.float64 if is_float else x.dtype)


def _running_sums(x: Array) -> Array:
    """Along the last axis, in pieces: NumPy releases the GIL only if it has many rows.

    A piece ends in the very number that the next one starts from, so positive sums never fall.
    """
    result, length = np.empty(x.shape, x.dtype), x.shape[-1]

    def compute(part: slice) -> None:
        rows = np.zeros((*result[part].shape[:-1], -(-length // _PIECE) * _PIECE))
        rows[..., :length] = x[part]
        pieces = rows.reshape(*rows.shape[:-1], -1, _PIECE).cumsum(-1)
        pieces[..., 1:, :] += pieces[..., :-1, -1:].cumsum(-2)
        result[part] = pieces.reshape(rows.shape)[..., :length]

    parallel.each(compute, parallel.split(len(x), min(x.size // 2**16, len(x))))
    return result


def _sort(*operands: Array, dimension: int, num_keys: int, **_: Any) -> list[Array]:
    if len(operands) == 1 and operands[0].dtype.kind in "iu":
        return [np.sort(operands[0], dimension)]  # Equal integers need no stable sort.
    order = np.lexsort(operands[:num_keys][::-1], axis=dimension)
    return [np.take_along_axis(operand, order, dimension) for operand in operands]


# These return views wherever NumPy can, so a view of shared memory stays shared.
VIEWS: dict[str, Callable] = {
    "broadcast_in_dim": _broadcast_in_dim,
    "copy": lambda x: x,
    "dynamic_slice": indexing.dynamic_slice,
    "iota": _iota,
    "optimization_barrier": lambda *arrays: list(arrays),
    "cpu_barrier": lambda *arrays: list(arrays),
    "reshape": _reshape,
    "rev": lambda x, *, dimensions: np.flip(x, dimensions),
    "size": lambda *, size: size,
    "slice": _slice,
    "split": lambda x, *, sizes, axis: list(np.split(x, np.cumsum(sizes[:-1], dtype=int), axis)),
    "squeeze": lambda x, *, dimensions: x.squeeze(dimensions),
    "stop_gradient": lambda x: x,
    "transpose": lambda x, *, permutation: x.transpose(permutation),
    "unstack": lambda x, *, axis: list(np.unstack(x, axis=axis)),
}

# These write over their first operand, so the evaluator copies one that is still needed.
UPDATES = {"dynamic_update_slice", "scatter", "scatter-add", "scatter-max", "scatter-min"}

COPYING: dict[str, Callable] = {
    "bitcast_convert_type": _bitcast,
    "concatenate": _concatenate,
    "convert_element_type": _convert,
    "dynamic_update_slice": indexing.dynamic_update_slice,
    "gather": indexing.gather,
    "pad": indexing.pad,
    "scatter": partial(indexing.scatter, None),
    "select_n": _select_n,
    "stack": lambda *parts, axis: _concatenate(
        *[np.expand_dims(x, axis) for x in parts], dimension=axis
    ),
    "tile": lambda x, *, reps: np.tile(x, reps),
}

# Half-precision operands reach these as float32.
ARITHMETIC: dict[str, Callable] = {
    "abs": np.abs,
    "acos": np.acos,
    "acosh": np.acosh,
    "add": np.add,
    "add_any": np.add,
    "and": np.bitwise_and,
    "argmax": lambda x, *, axes, **_: x.argmax(*axes),
    "argmin": lambda x, *, axes, **_: x.argmin(*axes),
    "asin": np.asin,
    "asinh": np.asinh,
    "atan": np.atan,
    "atan2": np.atan2,
    "atanh": np.atanh,
    "ceil": np.ceil,
    "clamp": lambda low, x, high: np.minimum(np.maximum(x, low), high),
    "complex": _complex,
    "conj": lambda x, **_: x.conj(),
    "conv_general_dilated": convolve,
    "cos": np.cos,
    "cosh": np.cosh,
    "cummax": partial(_cumulative, np.maximum),
    "cummin": partial(_cumulative, np.minimum),
    "cumprod": partial(_cumulative, np.multiply),
    "cumsum": partial(_cumulative, np.add),
    "digamma": partial(_special, "digamma"),
    "div": _div,
    "dot_general": dot_general,
    "eq": np.equal,
    "erf": _erf,
    "erf_inv": partial(_special, "erfinv"),
    "erfc": partial(_special, "erfc"),
    "exp": np.exp,
    "exp2": np.exp2,
    "expm1": np.expm1,
    "floor": np.floor,
    "ge": np.greater_equal,
    "gt": np.greater,
    "imag": lambda x: x.imag,
    "integer_pow": lambda x, *, y: x**y,
    "is_finite": np.isfinite,
    "le": np.less_equal,
    "lgamma": partial(_special, "gammaln"),
    "log": np.log,
    "log1p": np.log1p,
    "logistic": lambda x, **_: 1 / (1 + np.exp(-x)),
    "lt": np.less,
    "max": np.maximum,
    "min": np.minimum,
    "mul": np.multiply,
    "ne": np.not_equal,
    "neg": np.negative,
    "not": np.invert,
    "or": np.bitwise_or,
    "pow": np.power,
    "real": lambda x: x.real,
    "reduce_and": lambda x, *, axes, **_: np.bitwise_and.reduce(x, axes),
    "reduce_max": partial(_reduce_extreme, largest=True),
    "reduce_min": partial(_reduce_extreme, largest=False),
    "reduce_or": lambda x, *, axes, **_: np.bitwise_or.reduce(x, axes),
    "reduce_prod": lambda x, *, axes, **_: x.prod(axes, x.dtype),
    "reduce_sum": _reduce_sum,
    "rem": _rem,
    "round": _round,
    "rsqrt": lambda x, **_: 1 / np.sqrt(x),
    "scatter-add": partial(indexing.scatter, np.add),
    "scatter-max": partial(indexing.scatter, np.maximum),
    "scatter-min": partial(indexing.scatter, np.minimum),
    "shift_left": np.left_shift,
    "shift_right_arithmetic": np.right_shift,
    "shift_right_logical": _shift_right_logical,
    "sign": np.sign,
    "sin": np.sin,
    "sinh": np.sinh,
    "sort": _sort,
    "sqrt": np.sqrt,
    "square": np.square,
    "sub": np.subtract,
    "tan": np.tan,
    "tanh": np.tanh,
    "xor": np.bitwise_xor,
    # JAX 0.10 builds these from other primitives.
    "log2": np.log2,
    "one_minus_square": lambda x: (1 + x) * (1 - x),
    "polynomial": lambda x, *terms, **_: reduce(lambda y, term: y * x + term, reversed(terms)),
}
