"""A step repeated over micro-batches, as one loop."""

from collections.abc import Callable, Sequence

from jax import Array, lax

Arrays = Sequence[Array]


def accumulate(
    step: Callable[[Arrays, Arrays, Arrays], tuple[Arrays, Arrays, Arrays]],
    batches: Arrays,
    per_step: Arrays,
    state: Arrays,
    totals: Arrays,
    count: int,
) -> tuple[Arrays, Arrays, Arrays]:
    """Run `step(pieces, items, state) -> (outputs, addends, state)` on each of `count` pieces.

    Each batch is cut along its first axis, and each of `per_step` has one item for each piece.
    Returns the outputs joined along their first axis, `totals` plus the addends, and the state.
    """

    def body(carry: tuple[Arrays, Arrays], inputs: tuple[Arrays, Arrays]) -> tuple[tuple, Arrays]:
        totals, state = carry
        outputs, addends, state = step(*inputs, state)
        return ([total + addend for total, addend in zip(totals, addends)], list(state)), outputs

    pieces = [batch.reshape(count, len(batch) // count, *batch.shape[1:]) for batch in batches]
    (totals, state), outputs = lax.scan(
        body, (list(totals), list(state)), (pieces, list(per_step)), length=count
    )
    joined = [lax.collapse(output, 0, 2) if output.ndim > 1 else output for output in outputs]
    return joined, totals, state
