"""Reductions. `axes` are non-negative, and empty for a 0-d operand."""

import math
import operator

import jax
import jax.numpy as jnp
from jax import Array, lax

from ofjax_ops.barrier import cpu_barrier
from ofjax_ops.declaration import FIRST, Cast, Family, OnRanks, Precision, op
from ofjax_ops.pointwise import magnitude

Axes = tuple[int, ...]

_uncast = op(Family.ALONG_AXES)
# Their results can outgrow half precision.
_growing = op(Family.ALONG_AXES, Cast.ARITHMETIC, complex=True, precision=Precision.FULL)
_growing_floating = op(Family.ALONG_AXES, Cast.FLOAT, complex=True, precision=Precision.FULL)
_any_uncast = op(Family.ALONG_AXES, complex=True)


def accumulator(x: Array) -> jnp.dtype:
    """The dtype in which to add up the elements."""
    return x.dtype if jnp.issubdtype(x.dtype, jnp.inexact) else jnp.dtype(jnp.int64)


@op(
    Family.ALONG_AXES,
    Cast.ARITHMETIC,
    complex=True,
    precision=Precision.FULL,
    on_ranks=OnRanks(FIRST),
)
def sum(x: Array, *, axes: Axes, keepdim: bool) -> Array:
    """The sum. Integers are added as int64."""
    return x.sum(axes, accumulator(x), keepdims=keepdim)


@op(Family.ALONG_AXES, Cast.ARITHMETIC, complex=True, on_ranks=OnRanks(FIRST))
def sum_to_shape(x: Array, *, shape: tuple[int, ...]) -> Array:
    """Undo a broadcast from `shape` by summing."""
    aligned = (1,) * (x.ndim - len(shape)) + shape
    return x.sum([axis for axis, size in enumerate(aligned) if size == 1]).reshape(shape)


@op(
    Family.ALONG_AXES,
    Cast.FLOAT,
    complex=True,
    precision=Precision.FULL,
    on_ranks=OnRanks(FIRST, averages=True),
)
def mean(x: Array, *, axes: Axes, keepdim: bool) -> Array:
    """The arithmetic mean."""
    return x.sum(axes, keepdims=keepdim) / math.prod(x.shape[axis] for axis in axes)


@_growing
def prod(x: Array, *, axes: Axes, keepdim: bool) -> Array:
    """The product, which keeps an integer dtype."""
    if not (jnp.issubdtype(x.dtype, jnp.inexact) and axes and x.size):
        return x.prod(axes, jnp.int64 if x.dtype == bool else x.dtype, keepdims=keepdim)
    kept = x.ndim - len(axes)
    rows = lax.collapse(jnp.moveaxis(x, axes, range(kept, x.ndim)), kept)
    return jnp.expand_dims(_product_of_rows(rows), axes if keepdim else ())


@jax.custom_jvp
def _product_of_rows(rows: Array) -> Array:
    return rows.prod(-1)


_product_of_rows.defjvps(lambda tangent, _, rows: (tangent * _product_of_others(rows)).sum(-1))


def _product_of_others(rows: Array) -> Array:
    """For each element, that of the rest of its row. It does not divide, as some may be zero."""
    *batch, length = rows.shape
    if operator.index(length) == 1:  # The recursion needs a number, and no symbol.
        return jnp.ones_like(rows)
    even = jnp.pad(rows, [(0, 0)] * len(batch) + [(0, length % 2)], constant_values=1)
    halves = even.reshape(*batch, 2, (length + 1) // 2)
    of_pairs = cpu_barrier(_product_of_others(cpu_barrier(halves[..., 0, :] * halves[..., 1, :])))
    return (of_pairs[..., None, :] * halves[..., ::-1, :]).reshape(even.shape)[..., :length]


@_growing_floating
def var(x: Array, *, axes: Axes, keepdim: bool, correction: int) -> Array:
    """The variance, over `correction` fewer degrees of freedom than elements."""
    count = math.prod(x.shape[axis] for axis in axes)
    centred = x - mean(x, axes=axes, keepdim=True)
    return _squared_size(centred).sum(axes, keepdims=keepdim) / max(count - correction, 0)


@_growing_floating
def std(x: Array, *, axes: Axes, keepdim: bool, correction: int) -> Array:
    """The square root of `var`."""
    return _root(var(x, axes=axes, keepdim=keepdim, correction=correction), 2)


def _squared_size(x: Array) -> Array:
    return (x * x.conj()).real


def _root(x: Array, degree: float) -> Array:
    """A root whose slope at 0 is 0, and not infinite."""
    safe = jnp.where(x == 0, 1, x)
    root = jnp.sqrt(safe) if degree == 2 else safe ** (1 / degree)
    return jnp.where(x == 0, 0 if degree > 0 else jnp.inf, root)


@_growing_floating
def norm(x: Array, *, axes: Axes, keepdim: bool, p: float) -> Array:
    """The vector p-norm, with a gradient of 0 at 0."""
    if p == 2:
        return _root(_squared_size(x).sum(axes, keepdims=keepdim), 2)
    if p == 0:
        return (x != 0).sum(axes, x.real.dtype, keepdims=keepdim)
    size = magnitude(x)
    if p == math.inf:
        return size.max(axes, keepdims=keepdim, initial=0)
    if p == -math.inf:
        return size.min(axes, keepdims=keepdim, initial=math.inf)
    if p == 1:
        return size.sum(axes, keepdims=keepdim)
    return _root(_root(size, 1 / p).sum(axes, keepdims=keepdim), p)


@op(Family.ALONG_AXES, Cast.FLOAT, precision=Precision.FULL)
def logsumexp(x: Array, *, axes: Axes, keepdim: bool) -> Array:
    """`log(sum(exp(x)))`, without overflow."""
    return jax.nn.logsumexp(x, axes, keepdims=keepdim)


@_uncast
def extreme(x: Array, *, axes: Axes, keepdim: bool, largest: bool) -> Array:
    """The maximum or the minimum. Ties share the gradient equally."""
    return x.max(axes, keepdims=keepdim) if largest else x.min(axes, keepdims=keepdim)


@_uncast
def arg_extreme(x: Array, *, axis: int | None, keepdim: bool, largest: bool) -> Array:
    """The index of the first maximum or minimum, in the flattened array if there is no axis."""
    find = jnp.argmax if largest else jnp.argmin
    return find(x, axis if x.ndim else None, keepdims=keepdim)


@_any_uncast
def all(x: Array, *, axes: Axes, keepdim: bool) -> Array:
    """Whether no element is zero."""
    return (x != 0).all(axes, keepdims=keepdim)


@_any_uncast
def any(x: Array, *, axes: Axes, keepdim: bool) -> Array:
    """Whether some element is not zero."""
    return (x != 0).any(axes, keepdims=keepdim)
