"""A step repeated over micro-batches, as one loop.

A batch whose first axis is split `ways` ways is cut and joined within each of its parts, so that
no row changes device.
"""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jax import Array, lax

from ofjax_ops.declaration import op

Arrays = Sequence[Array]


def cut(batch: Array, count: int, ways: int = 1) -> Array:
    """`count` equal pieces of the first axis, stacked."""
    parts = batch.reshape(ways, count, len(batch) // (ways * count), *batch.shape[1:])
    return lax.collapse(parts.swapaxes(0, 1), 1, 3)


def join(stack: Array, ways: int = 1) -> Array:
    """The inverse of `cut`. With no ways, the pieces are scalars, and stay stacked."""
    if not ways:
        return stack
    parts = stack.reshape(len(stack), ways, stack.shape[1] // ways, *stack.shape[2:])
    return lax.collapse(parts.swapaxes(0, 1), 0, 3)


@op(complex=True)
def piece(batch: Array, *, count: int, ways: int, turn: int) -> Array:
    """One of the pieces that `cut` makes."""
    return cut(batch, count, ways)[turn]


@op(complex=True)
def joined(*pieces: Array, ways: int) -> Array:
    """The batch of which these are all the pieces."""
    return join(jnp.stack(pieces), ways)


def repeat(
    step: Callable[[Arrays, Arrays], tuple[list[Array], list[Array]]],
    stacks: Arrays,
    state: Arrays,
    count: int,
) -> tuple[Arrays, Arrays]:
    """Run `step(items, state) -> (outputs, state)` on each of the `count` items of the stacks.

    Returns the outputs, stacked, and the last state.
    """
    last, outputs = lax.scan(
        lambda state, items: step(items, state)[::-1], list(state), list(stacks), length=count
    )
    return outputs, last
