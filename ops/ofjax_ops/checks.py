"""Checks on data that is not known until a program runs.

A fault is two int64s: the number of the first check that failed, or -1, and the bad element.
The predicates take NumPy arrays too.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array

from ofjax_ops.declaration import Cast, OnRanks, op, pointwise

Predicate = Callable[..., Any]
NO_FAULT = (-1, 0)


def in_range(x: Any, low: Any, high: Any, exempt: Any) -> Any:
    """Whether `low <= x < high`, or `x` is the exempt value."""
    return ((low <= x) & (x < high)) | (x == exempt)


def is_not_zero(x: Any) -> Any:
    """Whether `x` can be an integer divisor."""
    return x != 0


@op(on_ranks=OnRanks(like=lambda *_: [0, None]))
def check(x: Array, *parameters: Array, valid: Predicate) -> tuple[Array, Array]:
    """`x` unchanged, so that its readers depend on the check, and a fault with the number 0."""
    wide = x.astype(jnp.int64)
    bad = ~valid(wide, *parameters)
    culprit = jnp.where(bad, wide, jnp.iinfo(jnp.int64).min).max()
    return x, jnp.stack([jnp.where(bad.any(), 0, -1), culprit])


@op()
def first_fault(earlier: Array, later: Array, checks_before: Array) -> Array:
    """The earlier fault if there is one, or else the later, numbered after the earlier checks."""
    renumbered = jnp.stack([later[0] + checks_before, later[1]])
    return jnp.where((earlier[0] < 0) & (later[0] >= 0), renumbered, earlier)


@op()
def is_clear(fault: Array) -> Array:
    """Whether no check has failed."""
    return fault[0] < 0


@pointwise(Cast.FIRST, uncast=(2,), complex=True)
def guard(new: Array, old: Array, clear: Array) -> Array:
    """A write that takes effect only if no check has failed."""
    return jnp.where(clear, new, old)


def spoiled(results: Sequence[Array], fault: Array) -> list[Array]:
    """The results, with NaN for all floating ones if a check has failed and nothing can raise."""
    factor = jnp.where(fault[0] < 0, 1, jnp.nan)
    return [
        x * factor.astype(x.dtype) if jnp.issubdtype(x.dtype, jnp.inexact) else x for x in results
    ]
