"""Scale, mask and softmax in one pass. A mask or a bias is read where it is, never expanded."""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from ofjax_ops import fused
from ofjax_ops.differentiation import differentiable
from ofjax_ops.pallas.machines import Machine, Ref, as_numbers, padded, summed_to, unravelled
from ofjax_ops.pallas.rows import Rows

MAX_WIDTH = 8192


def masked_softmax(
    machine: Machine, x: Array, bias: Array | None, mask: Array, scale: Array, fill: Array
) -> Array:
    """`fused.masked_softmax`, for operands of one rank, which is at least 2."""
    kernels = partial(_forward, machine), partial(_backward, machine)
    flags = (mask != 0).astype(jnp.int8)
    return differentiable(_reference, *kernels)(x, bias, flags, as_numbers(scale, fill))


def _reference(x: Array, bias: Array | None, mask: Array, numbers: Array) -> Array:
    return fused.masked_softmax(x.astype(jnp.float32), bias, mask, *numbers).astype(x.dtype)


def _by_blocks(machine: Machine, function: Callable, numbers: Array, *operands: Array) -> Array:
    """`function(rows, numbers, *blocks)` for each block of the first operand, and of the rest."""
    *batch, count, width = operands[0].shape
    rows = Rows(machine, width, operands[0].dtype, widest_for_a_warp=2048)
    height = rows.shape[0]

    def in_blocks(x: Array) -> Array:
        length = count if x.shape[-2] == count else height
        x = padded(jnp.broadcast_to(x, (*x.shape[:-2], length, width)), *rows.shape)
        return x.reshape(*x.shape[:-2], -1, *rows.shape)

    blocked = list(map(in_blocks, operands))
    grid = blocked[0].shape[:-2]

    def body(position: tuple, numbers: Ref, *refs: Ref) -> None:
        indices = unravelled(position[0], grid)
        *blocks, result = (
            ref.at[tuple(i if size > 1 else 0 for i, size in zip(indices, ref.shape))]
            for ref in refs
        )
        machine.store(result, function(rows, numbers, *map(rows.load, blocks)))

    like = jax.ShapeDtypeStruct(blocked[0].shape, blocked[0].dtype)
    result = machine.launch(body, (math.prod(grid),), like, numbers, *blocked)
    return result.reshape(*batch, -1, rows.shape[1])[..., :count, :width]


def _forward(
    machine: Machine, x: Array, bias: Array | None, mask: Array, numbers: Array
) -> tuple[Array, Array]:
    def softmax(rows: Rows, numbers: Ref, x: Array, mask: Array, *bias: Array) -> Array:
        scores = jnp.where(mask > 0, sum(bias, x) * numbers[0], numbers[1])
        scores = rows.without_padding(scores, -jnp.inf)
        exponentials = jnp.exp(scores - rows.across(scores.max(1)))
        return exponentials * rows.across(1 / exponentials.sum(1))

    y = _by_blocks(machine, softmax, numbers, x, mask, *([] if bias is None else [bias]))
    return y, y


def _backward(
    machine: Machine,
    y: Array,
    grad: Array,
    _: Array,
    bias: Array | None,
    mask: Array,
    numbers: Array,
) -> tuple:
    def gradient(rows: Rows, numbers: Ref, y: Array, grad: Array, mask: Array) -> Array:
        return jnp.where(mask > 0, y * (grad - rows.across((y * grad).sum(1))) * numbers[0], 0)

    x_grad = _by_blocks(machine, gradient, numbers, y, grad, mask)
    return x_grad, None if bias is None else summed_to(bias, x_grad), None, None
