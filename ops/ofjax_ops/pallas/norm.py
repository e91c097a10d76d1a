"""LayerNorm and RMSNorm over the rows of a matrix. The backward pass is one kernel too."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from ofjax_ops.differentiation import differentiable
from ofjax_ops.normalization import layer_norm, rms_norm
from ofjax_ops.pallas.machines import Machine, Ref, as_numbers, block
from ofjax_ops.pallas.rows import Rows

MAX_WIDTH = 8192
# Each program of the backward pass sums the parameters' gradients over many blocks.
_BACKWARD_PROGRAMS = 528


def normalize(machine: Machine, x: Array, weight: Array, bias: Array | None, eps: Array) -> Array:
    """`layer_norm` of each row, or without a bias, `rms_norm`. The result has the dtype of `x`."""
    kernels = partial(_forward, machine), partial(_backward, machine)
    return differentiable(_reference, *kernels)(x, weight, bias, as_numbers(eps))


def _reference(x: Array, weight: Array, bias: Array | None, eps: Array) -> Array:
    wide = x.astype(jnp.float32)
    if bias is None:
        return rms_norm(wide, weight, eps[0], rank=1).astype(x.dtype)
    return layer_norm(wide, weight, bias, eps[0], rank=1).astype(x.dtype)


def _standardized(rows: Rows, x: Array, eps: Array, width: int, centered: bool) -> tuple:
    """The block at unit scale, and the factor that brought it there."""
    if centered:
        x = rows.without_padding(x - rows.across(x.sum(1) * (1 / width)), 0)
    scale = rows.across(lax.rsqrt((x * x).sum(1) * (1 / width) + eps))
    return x * scale, scale


def _forward(
    machine: Machine, x: Array, weight: Array, bias: Array | None, eps: Array
) -> tuple[Array, None]:
    count, width = x.shape
    rows = Rows(machine, width, x.dtype, widest_for_a_warp=1024)

    def body(position: tuple, x: Ref, eps: Ref, weight: Ref, *rest: Ref) -> None:
        *bias, y = rest
        here = block(position[0], rows.shape[0])
        unit, _ = _standardized(rows, rows.load(x.at[here]), eps[0], width, bool(bias))
        machine.store(y.at[here], sum(map(rows.load_row, bias), unit * rows.load_row(weight)))

    x = rows.padded(x)
    parameters = [rows.padded(each) for each in (weight, bias) if each is not None]
    result = jax.ShapeDtypeStruct(x.shape, x.dtype)
    y = machine.launch(body, (len(x) // rows.shape[0],), result, x, eps, *parameters)
    return y[:count, :width], None


def _backward(
    machine: Machine, _: None, grad: Array, x: Array, weight: Array, bias: Array | None, eps: Array
) -> tuple:
    (count, width), centered = x.shape, bias is not None
    # Mosaic cannot sum longer vectors across warps.
    rows = Rows(machine, width, x.dtype, widest_for_a_warp=1023, alignment=4 if width < 1024 else 8)
    x, grad = rows.padded(x), rows.padded(grad)
    blocks = len(x) // rows.shape[0]
    programs = min(blocks, _BACKWARD_PROGRAMS)

    def body(
        position: tuple, x: Ref, grad: Ref, weight: Ref, eps: Ref, x_grad: Ref, shares: Ref
    ) -> None:
        (program,) = position

        def step(i: Array, totals: list[Array]) -> list[Array]:
            index = program + i * programs
            here = block(index, rows.shape[0])
            values, incoming = rows.load(x.at[here]), rows.load(grad.at[here])
            unit, scale = _standardized(rows, values, eps[0], width, centered)
            if count % rows.shape[0]:  # With an eps of 0, a row of padding is not a number.
                unit = jnp.where(rows.indices(0) < count - index * rows.shape[0], unit, 0)
            scaled = incoming * rows.load_row(weight)
            result = scaled - unit * rows.across((scaled * unit).sum(1) * (1 / width))
            if centered:
                result -= rows.across(scaled.sum(1) * (1 / width))
            machine.store(x_grad.at[here], result * scale)
            return [total + term for total, term in zip(totals, (incoming * unit, incoming))]

        steps = lax.div(blocks - program + (programs - 1), programs)
        totals = lax.fori_loop(0, steps, step, [rows.zeros()] * (1 + centered))
        for i, total in enumerate(totals):
            machine.store(shares.at[i, program], total.sum(0))

    results = (
        jax.ShapeDtypeStruct(x.shape, x.dtype),
        jax.ShapeDtypeStruct((1 + centered, programs, x.shape[1]), jnp.float32),
    )
    x_grad, shares = machine.launch(body, (programs,), results, x, grad, rows.padded(weight), eps)
    totals = shares.sum(1)[:, :width]
    bias_grad = None if bias is None else totals[1].astype(bias.dtype)
    return x_grad[:count, :width], totals[0].astype(weight.dtype), bias_grad, None
