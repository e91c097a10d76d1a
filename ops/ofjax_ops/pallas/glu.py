"""The gated linear unit. Neither product is stored: the backward pass computes them again."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from ofjax_ops import fused
from ofjax_ops.differentiation import differentiable
from ofjax_ops.pallas.machines import MATRIX, TILE, Machine, Ref, Stream, block, padded, unravelled

_SHAPE = (TILE, TILE)


def _sigmoid(x: Array) -> tuple[Array, Array]:
    y = lax.logistic(x)
    return y, y * (1 - y)


def _silu(x: Array) -> tuple[Array, Array]:
    y, slope = _sigmoid(x)
    return x * y, y + x * slope


def _gelu(x: Array) -> tuple[Array, Array]:
    below = 0.5 + 0.5 * lax.erf(x * math.sqrt(0.5))
    return x * below, below + x * jnp.exp(-0.5 * x * x) * (2 * math.pi) ** -0.5


def _fast_gelu(x: Array) -> tuple[Array, Array]:
    factor = 2 * math.sqrt(2 / math.pi)
    y, slope = _sigmoid(factor * x * (1 + 0.044715 * x * x))
    return x * y, y + x * slope * factor * (1 + 3 * 0.044715 * x * x)


# Each of `fused.GATES` with its slope: Mosaic cannot lower the derivatives that JAX would make.
_GATES: dict[str, Callable[[Array], tuple[Array, Any]]] = {
    "none": lambda x: (x, 1),
    "sigmoid": _sigmoid,
    "relu": lambda x: (jnp.where(x <= 0, 0, x), jnp.where(x <= 0, 0.0, 1.0)),
    "gelu": _gelu,
    "fast_gelu": _fast_gelu,
    "silu": _silu,
}


def gated_linear(
    machine: Machine, x: Array, w: Array, b: Array, v: Array, c: Array, *, activation: str
) -> Array:
    """`fused.gated_linear` of a matrix, with both biases."""
    gate = _GATES[activation]
    operands = [padded(each, *_SHAPE[: each.ndim]) for each in (x, w, b, v, c)]
    kernels = partial(_forward, machine, gate), partial(_backward, machine, gate)
    y = differentiable(partial(fused.gated_linear, activation=activation), *kernels)(*operands)
    return y[: len(x), : len(w)]


def _by_tiles(machine: Machine, finish: Callable, results: int, *operands: Array) -> list[Array]:
    """The results of `finish(hidden, gate, *tiles)`, for `x, w, b, v, c` and any more operands."""

    def body(position: tuple, x: Ref, w: Ref, b: Ref, v: Ref, c: Ref, *rest: Ref) -> None:
        row, column = unravelled(position[0], grid)

        def biases(ref: Ref) -> Array:
            vector = machine.load(ref.at[block(column, TILE)], MATRIX.reduce(0))
            return machine.repeated(vector.astype(jnp.float32), _SHAPE, 1, MATRIX)

        def step(_: Array, totals: list[Array], x: Ref, *weights: Ref) -> list[Array]:
            return [machine.add_product(t, x, each, True) for t, each in zip(totals, weights)]

        streams = [Stream(x, _SHAPE, lambda i: (row, i))]
        streams += [Stream(each, _SHAPE, lambda i: (column, i)) for each in (w, v)]
        tiles = [ref.at[block(row, TILE), block(column, TILE)] for ref in rest]
        given = [machine.load(tile, MATRIX) for tile in tiles[:-results]]
        totals = machine.fold(step, x.shape[1] // TILE, [biases(b), biases(c)], streams)
        for tile, result in zip(tiles[-results:], finish(*totals, *given)):
            machine.store_matrix(tile, result)

    x, w = operands[:2]
    grid, like = (len(x) // TILE, len(w) // TILE), jax.ShapeDtypeStruct((len(x), len(w)), x.dtype)
    return machine.launch(body, (math.prod(grid),), [like] * results, *operands)


def _forward(machine: Machine, activation: Callable, *operands: Array) -> tuple[Array, None]:
    (y,) = _by_tiles(machine, lambda hidden, gate: [hidden * activation(gate)[0]], 1, *operands)
    return y, None


def _backward(
    machine: Machine, activation: Callable, saved: None, grad: Array, *operands: Array
) -> tuple:
    def gradients(hidden: Array, gate: Array, grad: Array) -> list[Array]:
        grad = grad.astype(jnp.float32)
        opened, slope = activation(gate)
        return [grad * opened, grad * hidden * slope]

    x, w, _, v, _ = operands
    hidden, gate = _by_tiles(machine, gradients, 2, *operands, grad)
    b_grad, c_grad = (each.sum(0, jnp.float32).astype(x.dtype) for each in (hidden, gate))
    return hidden @ w + gate @ v, hidden.T @ x, b_grad, gate.T @ x, c_grad
