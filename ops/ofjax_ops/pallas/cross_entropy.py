"""Softmax cross-entropy with integer labels. Only two numbers a row are kept for the gradient."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental import pallas as pl

from ofjax_ops.differentiation import differentiable
from ofjax_ops.pallas.machines import Machine, Ref, block, padded, unravelled
from ofjax_ops.pallas.rows import Rows

_LOWEST = float(jnp.finfo(jnp.float32).min)
_ELEMENTS_PER_THREAD = 32


def cross_entropy(machine: Machine, logits: Array, labels: Array) -> Array:
    """Each row's float32 loss. A label that names no class gives any finite loss."""
    labels = jnp.clip(labels, 0, logits.shape[1] - 1).astype(jnp.int32)
    kernels = partial(_forward, machine), partial(_backward, machine)
    return differentiable(_reference, *kernels)(logits, labels)


def _at_labels(x: Array, labels: Array) -> Array:
    return jnp.take_along_axis(x, labels[:, None], 1, mode="promise_in_bounds")[:, 0]


def _reference(logits: Array, labels: Array) -> Array:
    return -_at_labels(jax.nn.log_softmax(logits.astype(jnp.float32)), labels)


class _Chunks:
    """The logits, cut into pieces that fit in registers. A row's last piece overlaps the one
    before it, so that a large vocabulary needs no padding."""

    def __init__(self, machine: Machine, logits: Array) -> None:
        self._machine, logits = machine, padded(logits, 4, 1)
        if logits.shape[1] < 256:
            logits = padded(logits, 32, fill=-jnp.inf)
        self.logits, (count, classes) = logits, logits.shape
        self._vector = min(classes & -classes, 8)
        self.width = min(classes - classes % 32, 32 * _ELEMENTS_PER_THREAD)
        self.rows = Rows(machine, self.width, logits.dtype, self.width, self._vector)
        self.grid = pl.cdiv(classes, self.width), count // 4

    def launch(self, body: Callable, results: Any, *per_row: Array) -> Any:
        """Run `body(chunk, rows, columns, logits, *per_row, *results)`, with two slices."""

        def positioned(position: tuple, logits: Ref, *refs: Ref) -> None:
            group, chunk = unravelled(position[0], self.grid[::-1])
            start = jnp.minimum(chunk * self.width, logits.shape[1] - self.width)
            here = block(group, 4), pl.ds(pl.multiple_of(start, self._vector), self.width)
            body(chunk, *here, self.rows.load(logits.at[here]), *refs)

        operands = self.logits, *(padded(vector, 4) for vector in per_row)
        return self._machine.launch(positioned, (self.grid[0] * self.grid[1],), results, *operands)


def _forward(machine: Machine, logits: Array, labels: Array) -> tuple[Array, tuple[Array, Array]]:
    chunks = _Chunks(machine, logits)
    rows = chunks.rows

    def body(chunk: Array, here: Any, columns: Any, x: Array, peaks: Ref, sums: Ref) -> None:
        x = jnp.where(rows.indices(1) >= chunk * chunks.width - columns.start, x, -jnp.inf)
        peak = jnp.maximum(x.max(1), _LOWEST)
        machine.store(peaks.at[chunk, here], peak)
        machine.store(sums.at[chunk, here], jnp.exp(x - rows.across(peak)).sum(1))

    each = jax.ShapeDtypeStruct((chunks.grid[0], len(chunks.logits)), jnp.float32)
    peaks, sums = (parts[:, : len(logits)] for parts in chunks.launch(body, (each, each)))
    peak = peaks.max(0)
    total = (sums * jnp.exp(peaks - peak)).sum(0)
    return peak - _at_labels(logits, labels) + jnp.log(total), (peak, total)


def _backward(machine: Machine, saved: tuple, grad: Array, logits: Array, labels: Array) -> tuple:
    chunks, (peak, total) = _Chunks(machine, logits), saved
    rows = chunks.rows

    def body(_: Array, here: Any, columns: Any, x: Array, *refs: Ref) -> None:
        peak, share, grad, label = (rows.load_column(ref.at[here]) for ref in refs[:-1])
        hit = jnp.where(rows.indices(1) + columns.start == label, grad, 0)
        machine.store(refs[-1].at[here, columns], jnp.exp(x - peak) * share - hit)

    like = jax.ShapeDtypeStruct(chunks.logits.shape, logits.dtype)
    result = chunks.launch(body, like, peak, grad / total, grad, labels)
    return result[: len(logits), : logits.shape[1]], None
