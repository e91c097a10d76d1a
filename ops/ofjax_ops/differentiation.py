"""Derivatives of every order for a kernel that has only a forward and a backward pass."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array


def differentiable(
    reference: Callable[..., Array],
    forward: Callable[..., tuple[Array, Any]],
    backward: Callable[..., tuple],
) -> Callable[..., Array]:
    """`reference`, computed by kernels. Derivatives beyond the first are the reference's own.

    `forward(*operands)` returns the result and what is to be saved. `backward(saved, grad,
    *operands)` returns a gradient for each operand, or None where there is none.
    """

    def reference_gradients(operands: tuple, grad: Array) -> tuple:
        return jax.vjp(reference, *operands)[1](grad)

    @jax.custom_vjp
    def run(*operands: Any) -> tuple[Array, Any]:
        return forward(*operands)

    run.defvjp(
        lambda *operands: (run(*operands), operands),
        lambda operands, grads: reference_gradients(operands, grads[0]),
    )

    @jax.custom_vjp
    def gradients(saved: Any, operands: tuple, grad: Array) -> tuple:
        return backward(saved, grad, *operands)

    def gradients_backward(primals: tuple, cotangents: tuple) -> tuple:
        def those_computed(operands: tuple, grad: Array) -> tuple:
            pairs = zip(reference_gradients(operands, grad), cotangents)
            return tuple(None if cotangent is None else each for each, cotangent in pairs)

        # What was saved follows from the operands, whose cotangents account for it.
        return None, *jax.vjp(those_computed, *primals)[1](cotangents)

    gradients.defvjp(
        lambda saved, *primals: (gradients(saved, *primals), primals), gradients_backward
    )

    @jax.custom_vjp
    def function(*operands: Any) -> Array:
        return forward(*operands)[0]

    def function_forward(*operands: Any) -> tuple[Array, tuple]:
        result, saved = run(*operands)
        return result, (saved, operands)

    function.defvjp(function_forward, lambda kept, grad: gradients(*kept, grad))
    return function
