"""Flash attention with a bias, over `(batch, length, heads, width)`. No scores are stored.

Each row's peak and sum are kept apart, and not as one log-sum-exp: beside a mask of -1e9, the
logarithm of the sum would be rounded away.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ofjax_ops.attention import attention
from ofjax_ops.differentiation import differentiable
from ofjax_ops.pallas.machines import (
    MATRIX,
    TILE,
    Machine,
    Ref,
    Stream,
    as_numbers,
    block,
    padded,
    summed_to,
)

MAX_WIDTH = 128
_LOWEST = float(jnp.finfo(jnp.float32).min)
_SCORES = (TILE, TILE)


def flash_attention(
    machine: Machine,
    query: Array,
    key: Array,
    value: Array,
    bias: Array | None,
    scale: Array,
    *,
    causal: bool,
) -> Array:
    """`attention`, for a floating `bias` that broadcasts to `(batch, heads, queries, keys)`."""
    queries, keys, width = query.shape[1], key.shape[1], value.shape[3]
    if bias is None and keys % TILE:
        bias = jnp.zeros((1, 1, 1, 1), query.dtype)
    if bias is not None:
        bias = jnp.broadcast_to(bias, (*bias.shape[:2], queries, keys))
        bias = padded(bias, TILE, TILE, fill=-jnp.inf)
    operands = [padded(x, TILE, 1, TILE) for x in (query, key, value)]
    kernels = partial(_forward, machine, causal), partial(_backward, machine, causal)
    result = differentiable(partial(_reference, causal), *kernels)(
        *operands, bias, as_numbers(scale)
    )
    return result[:, :queries, :, :width]


def _reference(
    causal: bool, q: Array, k: Array, v: Array, bias: Array | None, scale: Array
) -> Array:
    by_head = [x.swapaxes(1, 2) for x in (q, k, v)]
    return attention(*by_head, bias, scale[0], None, 0, causal=causal).swapaxes(1, 2)


class _Tile:
    """One program's work: 64 positions of one head, against the other sequence in steps of 64.

    The 64 are queries, or if `of_keys` is set, keys, and then the scores are transposed.
    """

    def __init__(
        self, machine: Machine, position: tuple, others: int, causal: bool, of_keys: bool = False
    ) -> None:
        self._machine, self._causal, self._of_keys = machine, causal, of_keys
        self._index, self._head, self._batch = position
        self._first: Any = 0
        self.steps: Any = others // TILE
        if causal and of_keys:
            self._first = jnp.minimum(self._index, self.steps - 1)
            self.steps -= self._first
        elif causal:
            self.steps = jnp.minimum(self._index + 1, self.steps)

    def own(self, sequence: Ref) -> Ref:
        return sequence.at[self._batch, block(self._index, TILE), self._head]

    def load(self, sequence: Ref) -> Array:
        return self._machine.load(self.own(sequence), MATRIX)

    def own_rows(self, per_head: Ref) -> Ref:
        """The tile's part of `(batch, heads, length, ...)`, where a size of 1 broadcasts."""
        return self._of_head(per_head).at[block(self._index, TILE)]

    def _of_head(self, ref: Ref) -> Ref:
        batches, heads = ref.shape[:2]
        return ref.at[self._batch if batches > 1 else 0, self._head if heads > 1 else 0]

    def sequence(self, ref: Ref) -> Stream:
        at = ref.at[self._batch, :, self._head]
        return Stream(at, (TILE, ref.shape[3]), lambda i: (self._first + i, 0))

    def statistic(self, ref: Ref) -> Stream:
        return Stream(self._of_head(ref), (TILE,), lambda i: (self._first + i,))

    def bias(self, ref: Ref) -> Stream:
        return Stream(self._of_head(ref), _SCORES, lambda i: (self._index, self._first + i))

    def product(self, a: Array, b: Ref) -> Array:
        """`a @ b.T`."""
        return self._machine.add_product(self._machine.full(_SCORES, 0, MATRIX), a, b, True)

    def scores(
        self, step: Array, own: Array, other: Ref, scale: Array, bias: Sequence[Ref]
    ) -> Array:
        scores = self.product(own, other) * scale
        for term in bias:
            scores += self._machine.load_shared(term, MATRIX).astype(jnp.float32)
        if not self._causal:
            return scores
        rows, columns = (self._machine.iota(_SCORES, axis, MATRIX) for axis in (0, 1))
        ahead = (self._first + step - self._index) * TILE
        is_seen = rows - columns <= ahead if self._of_keys else rows - columns >= ahead
        return jnp.where(is_seen, scores, -jnp.inf)

    def across(self, per_row: Array, width: int = TILE) -> Array:
        return self._machine.repeated(per_row, (TILE, width), 0, MATRIX)


def _launch(
    machine: Machine, body: Any, along: Array, results: Any, *operands: Array | None
) -> Any:
    """One program for each tile of the sequence `along`. The last operand, a bias, may be None."""
    batch, length, heads, _ = along.shape
    given = [operand for operand in operands if operand is not None]
    results = [jax.ShapeDtypeStruct(result.shape, result.dtype) for result in results]
    return machine.launch(body, (length // TILE, heads, batch), results, *given)


def _forward(
    machine: Machine, causal: bool, q: Array, k: Array, v: Array, bias: Array | None, scale: Array
) -> tuple[Array, tuple]:
    width = v.shape[3]

    def body(position: tuple, q: Ref, k: Ref, v: Ref, scale: Ref, *rest: Ref) -> None:
        *bias, result, peaks, shares = rest
        tile = _Tile(machine, position, k.shape[1], causal)
        queries, factor = tile.load(q), scale[0]

        def step(i: Array, carry: tuple, keys: Ref, values: Ref, *bias: Ref) -> tuple:
            mixed, old_peak, total = carry
            scores = tile.scores(i, queries, keys, factor, bias)
            peak = jnp.maximum(old_peak, scores.max(1))
            weights, decay = jnp.exp(scores - tile.across(peak)), jnp.exp(old_peak - peak)
            mixed *= tile.across(decay, width)
            mixed = machine.add_product(mixed, weights.astype(values.dtype), values)
            return mixed, peak, total * decay + weights.sum(1)

        start = (
            machine.full((TILE, width), 0, MATRIX),
            machine.full((TILE,), _LOWEST, MATRIX.reduce(1)),
            machine.full((TILE,), 0, MATRIX.reduce(1)),
        )
        streams = [tile.sequence(k), tile.sequence(v), *map(tile.bias, bias)]
        mixed, peak, total = machine.fold(step, tile.steps, start, streams)
        share = 1 / jnp.maximum(total, 0.5)  # The total is 0 for a query that sees nothing.
        machine.store_matrix(tile.own(result), mixed * tile.across(share, width))
        machine.store(tile.own_rows(peaks), peak)
        machine.store(tile.own_rows(shares), share)

    batch, queries, heads, _ = q.shape
    per_query = jax.ShapeDtypeStruct((batch, heads, queries), jnp.float32)
    mixed = jax.ShapeDtypeStruct((batch, queries, heads, width), q.dtype)
    saved = _launch(machine, body, q, [mixed, per_query, per_query], q, k, v, scale, bias)
    return saved[0], tuple(saved)


def _backward(
    machine: Machine,
    causal: bool,
    saved: tuple,
    grad: Array,
    q: Array,
    k: Array,
    v: Array,
    bias: Array | None,
    scale: Array,
) -> tuple:
    result, peaks, shares = saved
    along_result = (result.astype(jnp.float32) * grad).sum(3).swapaxes(1, 2)
    operands = q, k, v, grad, scale, peaks, shares, along_result
    (q_grad,) = _launch(
        machine, partial(_by_queries, machine, causal, False), q, [q], *operands, bias
    )
    turned = None if bias is None else bias.swapaxes(2, 3)
    k_grad, v_grad = _launch(
        machine, partial(_by_keys, machine, causal), k, [k, v], *operands, turned
    )
    if bias is None:
        return q_grad, k_grad, v_grad, None, None
    # A launch of its own, which is dropped unless the bias is trained.
    scores = jax.ShapeDtypeStruct((*peaks.shape, k.shape[1]), bias.dtype)
    body = partial(_by_queries, machine, causal, True)
    (scores_grad,) = _launch(machine, body, q, [scores], *operands, bias)
    return q_grad, k_grad, v_grad, summed_to(bias, scores_grad), None


def _by_queries(
    machine: Machine, causal: bool, of_scores: bool, position: tuple, *refs: Ref
) -> None:
    """The gradient of the queries, or else that of the scores."""
    q, k, v, grad, scale, *statistics = refs[:8]
    *bias, result = refs[8:]
    tile = _Tile(machine, position, k.shape[1], causal)
    queries, incoming, factor = tile.load(q), tile.load(grad), scale[0]
    peak, share, along_result = (
        machine.load(tile.own_rows(ref), MATRIX.reduce(1)) for ref in statistics
    )

    def step(i: Array, total: Array, keys: Ref, values: Ref, *bias: Ref) -> Array:
        scores = tile.scores(i, queries, keys, factor, bias)
        weights = jnp.exp(scores - tile.across(peak)) * tile.across(share)
        scores_grad = weights * (tile.product(incoming, values) - tile.across(along_result))
        if not of_scores:
            return machine.add_product(total, scores_grad.astype(keys.dtype), keys)
        machine.store_matrix(tile.own_rows(result).at[:, block(i, TILE)], scores_grad)
        return total

    streams = [tile.sequence(k), tile.sequence(v), *map(tile.bias, bias)]
    steps = k.shape[1] // TILE if of_scores else tile.steps
    total = machine.fold(step, steps, machine.full(queries.shape, 0, MATRIX), streams)
    if not of_scores:
        machine.store_matrix(tile.own(result), total * factor)


def _by_keys(machine: Machine, causal: bool, position: tuple, *refs: Ref) -> None:
    """The gradients of the keys and the values."""
    q, k, v, grad, scale, *statistics = refs[:8]
    *bias, k_grad, v_grad = refs[8:]
    tile = _Tile(machine, position, q.shape[1], causal, of_keys=True)
    keys, values, factor = tile.load(k), tile.load(v), scale[0]

    def down(ref: Ref) -> Array:
        return machine.repeated(machine.load(ref, MATRIX.reduce(0)), _SCORES, 1, MATRIX)

    def step(i: Array, totals: tuple, queries: Ref, incoming: Ref, *rest: Ref) -> tuple:
        peak, share, along_result, *bias = rest
        weights = jnp.exp(tile.scores(i, keys, queries, factor, bias) - down(peak)) * down(share)
        scores_grad = weights * (tile.product(values, incoming) - down(along_result))
        return (
            machine.add_product(totals[0], scores_grad.astype(queries.dtype), queries),
            machine.add_product(totals[1], weights.astype(incoming.dtype), incoming),
        )

    start = machine.full(keys.shape, 0, MATRIX), machine.full(values.shape, 0, MATRIX)
    streams = [tile.sequence(q), tile.sequence(grad), *map(tile.statistic, statistics)]
    totals = machine.fold(step, tile.steps, start, [*streams, *map(tile.bias, bias)])
    machine.store_matrix(tile.own(k_grad), totals[0] * factor)
    machine.store_matrix(tile.own(v_grad), totals[1])
