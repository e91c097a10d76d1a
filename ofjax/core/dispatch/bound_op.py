"""An op with its static arguments and casts: a plain function of arrays, whatever their shapes."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ofjax.core.dispatch.identity import identity_of
from ofjax.core.dispatch.promotion import Kind, choose_dtypes, is_inexact, under_autocast
from ofjax.engine.kernel import Identity
from ofjax.engine.value import Order, rearrange
from ofjax_ops.declaration import Family, OnRanks, Op, Precision
from ofjax_ops.pointwise import convert
from ofjax_ops.static_sizes import with_sizes
from ofjax_ops.target import HOST, Target

Static = tuple[tuple[str, Any], ...]


class BoundOp:
    """Takes the operands that are not None, and returns a tuple of arrays.

    `half` is autocast's dtype, if that is on.
    """

    def __init__(
        self,
        op: Op,
        static: Static,
        kinds: tuple[Kind | None, ...],
        half: np.dtype | None = None,
        target: Target = HOST,
    ) -> None:
        if half is not None:
            kinds = tuple(
                k if i in op.uncast else k and under_autocast(op, k, half)
                for i, k in enumerate(kinds)
            )
        self.op, self._static, self._kinds, self._target = op, dict(static), kinds, target
        if not op.complex and any(kind and kind.dtype.kind == "c" for kind in kinds):
            raise RuntimeError(f"{op.name} takes no complex numbers. Use .real() or .abs().")
        cast = [kind for i, kind in enumerate(kinds) if kind and i not in op.uncast]
        self._operand_dtype, self._result_dtype = choose_dtypes(op, cast)

    @cached_property
    def identity(self) -> Identity:
        """The op, its static arguments, its casts and its target."""
        sizes: list[int] = []
        erased = with_sizes(self._static, lambda size: sizes.append(size) if size > 1 else size)
        # A mesh follows from the places of the operands.
        casts = self._kinds, self._operand_dtype, self._result_dtype
        parts = self.op, casts, self._target._replace(mesh=None), *erased.items()
        return identity_of(parts)._replace(sizes=tuple(sizes))

    def with_sizes(self, replacement: Callable[[int], Any]) -> BoundOp:
        """The op with something else for each size among its static arguments."""
        other = copy.copy(self)
        other._static = with_sizes(self._static, replacement)
        return other

    def on(self, target: Target) -> BoundOp:
        """The op for another target."""
        other = copy.copy(self)
        other._target = target
        return other

    def __call__(self, *arrays: Array) -> tuple[Array, ...]:
        remaining = iter(arrays)
        given = [next(remaining) if kind else None for kind in self._kinds]
        operands = [x if x is None else self._cast(i, x) for i, x in enumerate(given)]
        function, dtype = self.op.function, self._result_dtype
        if self._target != HOST:
            # Importing Pallas takes long, and programs for the CPU never need it.
            from ofjax_ops.lowerings import form_for

            narrow = [x if x is None else self._cast(i, x, False) for i, x in enumerate(given)]
            if form := form_for(self.op, self._target, narrow, self._static):
                function, operands, dtype = form, narrow, dtype or self._operand_dtype
        with self.precision():
            results = function(*operands, **self._static)
        results = results if isinstance(results, tuple) else (results,)
        if dtype is None:
            return results
        return tuple(r.astype(dtype) if is_inexact(r.dtype) else r for r in results)

    def _cast(self, position: int, array: Array, widens_halves: bool = True) -> Array:
        kind = self._kinds[position]
        assert kind is not None
        dtype = None if position in self.op.uncast else self._operand_dtype
        if not widens_halves and dtype == np.float32:
            for narrow in (kind.dtype, array.dtype):
                if is_inexact(narrow) and narrow.itemsize < dtype.itemsize:
                    return array.astype(narrow)
        array = array.astype(kind.dtype)
        return array if dtype is None else convert(array, dtype)

    def precision(self) -> AbstractContextManager:
        """Trace inside this. By itself, an accelerator rounds the operands of every product."""
        target, is_spatial = self._target, self.op.family is Family.SPATIAL
        allows_tf32 = target.tf32_convolutions if is_spatial else target.tf32_products
        may_round = self.op.wraps or (allows_tf32 and self.op.precision is Precision.HALF)
        if may_round or target.platform == "cpu":
            return nullcontext()
        return jax.default_matmul_precision("highest")

    def order(self, first_ndim: int, ndim: int) -> Order:
        """The axis order of the op's first operand, and of its results of that rank."""
        if self.op.family is Family.SPATIAL and ndim == first_ndim > 2:
            return (0, *range(2, ndim), 1)
        return None

    def on_physical(self, arrays: Sequence[Array], held: Sequence[Order]) -> tuple[Array, ...]:
        """Call the op on arrays in any axis orders. The results are in its own `order`."""
        wanted = [self.order(a.ndim, a.ndim) if i == 0 else None for i, a in enumerate(arrays)]
        return self(*map(rearrange, arrays, held, wanted))

    def on_logical(self, arrays: Sequence[Array]) -> list[Array]:
        results = self.on_physical(arrays, [None] * len(arrays))
        return [rearrange(r, self.order(arrays[0].ndim, r.ndim), None) for r in results]


bind = lru_cache(maxsize=2048)(BoundOp)


def substitute(items: Sequence[Any], positions: Sequence[int], others: Sequence[Any]) -> list[Any]:
    """A copy of `items` with `others` at the given positions."""
    replacements = dict(zip(positions, others))
    return [replacements.get(position, item) for position, item in enumerate(items)]


def pull(vjp: Callable[[list[Array]], Any], grads: Sequence[Array]) -> tuple[Array, ...]:
    """Apply a pullback of JAX's, whose complex gradients are the conjugates of OneFlow's."""

    def conjugates(arrays: Sequence[Array]) -> list[Array]:
        return [array.conj() if array.dtype.kind == "c" else array for array in arrays]

    return tuple(conjugates(vjp(conjugates(grads))))


def _pullback(
    *arrays: Array, call: BoundOp, wanted: tuple[int, ...], seeded: tuple[int, ...]
) -> tuple[Array, ...]:
    """The gradients of the `wanted` operands, given the operands and the `seeded` results' own."""
    operands, grads = arrays[: -len(seeded)], list(arrays[-len(seeded) :])
    primals = [operands[position] for position in wanted]
    if call.op.family is Family.POINTWISE:
        # Keep this pointwise too: the tape sums over what was broadcast.
        primals = [jnp.broadcast_to(primal, grads[0].shape) for primal in primals]

    def forward(*primals: Array) -> list[Array]:
        results = call.on_logical(substitute(operands, wanted, primals))
        return [jnp.broadcast_to(results[i], grad.shape) for i, grad in zip(seeded, grads)]

    with call.precision():
        return pull(jax.vjp(forward, *primals)[1], grads)


# Backward ops that start again from the operands. They are ops like any other, so they have
# derivatives of their own.
_backward = partial(Op, _pullback, complex=True, wraps=True, is_pullback=True)
pullback = _backward(on_ranks=OnRanks(like=lambda static, _: static["wanted"]))
pointwise_pullback = _backward(Family.POINTWISE)
