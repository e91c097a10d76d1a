"""A function in two forms: a plain one, and one that is fast in XLA but depends on the sizes."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
from jax import Array
from jax.extend.core import Primitive

# It has no lowering: whoever traces with symbolic sizes replaces it once they are known.
_form = Primitive("form")
_form.multiple_results = True
_form.def_abstract_eval(lambda *_, jaxpr, **__: jaxpr.out_avals)


def in_best_form(
    fast: Callable[..., Any],
    plain: Callable[..., Any],
    *arrays: Array,
    summed_axes: Sequence[Iterable[int]] = (),
    rigid: Sequence[Any] = (),
    is_matmul: bool = False,
    at_bounds: Callable[..., Any] | None = None,
) -> Any:
    """`fast(*arrays)`. Under symbolic sizes, the choice between the two is left for later.

    NumPy then runs `plain`, and so does a padded program, unless there are `summed_axes`: for each
    operand, the axes along which zeros add nothing. Then `fast` serves at the bounds, or else the
    form `at_bounds`. If it `is_matmul`, the two operands' summed axes pair off. The `rigid` sizes
    are never padded. Call this inside a `custom_vjp`, as it has no derivative.
    """
    if all(isinstance(size, int) for array in arrays for size in array.shape):
        return fast(*arrays)
    if any(jax.export.is_symbolic_dim(size) for array in arrays for size in array.shape):
        return plain(*arrays)  # An exported program learns its sizes only when it is called.
    jaxpr, shapes = jax.make_jaxpr(plain, return_shape=True)(*arrays)
    precision = jax.default_matmul_precision.value
    results = _form.bind(
        *arrays,
        jaxpr=jaxpr,
        fast=functools.partial(_flat, fast, precision),
        at_bounds=functools.partial(_flat, at_bounds or fast, precision),
        summed_axes=tuple(map(tuple, summed_axes)),
        is_matmul=is_matmul,
        rigid=tuple(rigid),
    )
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def surely(condition: Callable[[], Any]) -> bool:
    """A condition on sizes that chooses between equal forms. An export may leave it undecided."""
    try:
        return bool(condition())
    except jax.errors.InconclusiveDimensionOperation:
        return False


def _flat(function: Callable[..., Any], precision: Any, *arrays: Array) -> list[Array]:
    with jax.default_matmul_precision(precision):
        return jax.tree.leaves(function(*arrays))
