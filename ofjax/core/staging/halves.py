"""A recording of a forward and a backward pass, as a JAX function for each."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ofjax.core.dispatch.dispatcher import read
from ofjax.core.staging.staged_function import (
    Arguments,
    JaxFunction,
    Results,
    flat,
    grouped_like,
    staged,
)
from ofjax.core.tensor.base import wrap
from ofjax.engine.recording import Recording
from ofjax.engine.spmd.global_kernel import left_to_xla
from ofjax.engine.trace import Trace
from ofjax.engine.value import Value
from ofjax.engine.xla.rounding import as_written


class BackwardPass(NamedTuple):
    """The part of a recording that computes gradients.

    Attributes:
        start: The number of its first entry.
        seeds: The placeholders for the gradients of the outputs.
        grads: The gradients of the inputs.
    """

    start: int
    seeds: Sequence[Value]
    grads: Sequence[Value]


def halves(
    recording: Recording,
    arguments: Arguments,
    results: Results,
    backward: BackwardPass,
    fixed: Sequence[Value],
) -> tuple[JaxFunction, JaxFunction]:
    """From inputs and feeds to outputs and any fault, and from the seeds to the gradients.

    The first leaves its residuals as state, which the second takes. It holds `fixed` for
    `arguments.fixed`.
    """
    residuals = _residuals(recording, backward)
    first = _closed(recording, arguments, results._replace(state=residuals), fixed)
    takes = Arguments(backward.seeds, state=residuals)
    return first, _closed(recording, takes, Results(backward.grads), [])


def _residuals(recording: Recording, backward: BackwardPass) -> list[Value]:
    """The placeholders and results of the forward pass that the backward pass reads."""
    wanted = {recording.slot_of(grad): grad.spec for grad in backward.grads}
    trace = Trace.pruned(recording.entries[backward.start :], wanted)
    needs = trace.inputs | {
        slot: spec for slot, spec in wanted.items() if slot not in trace.results
    }
    seeds = {seed.slot for seed in backward.seeds}
    saved = [slot for slot in needs if recording.slots[slot] is None and slot not in seeds]
    return [Value(needs[slot], None, recording, slot) for slot in saved]


def _closed(
    recording: Recording, arguments: Arguments, results: Results, fixed: Sequence[Value]
) -> JaxFunction:
    """One half, holding copies of what is fixed."""
    function, constants = staged(recording, arguments, results)
    # The caller's shardings are unknown under a trace, so XLA must be free to follow them.
    function = function.with_kernels(left_to_xla)
    with jax.ensure_compile_time_eval():
        held = [read(wrap(value)).copy() for value in (*fixed, *constants)]

    def on_flat(*arrays: Any) -> list[Any]:
        given = grouped_like(function.arguments, [*arrays, *map(jnp.asarray, held)])
        return flat(function(given))

    guarded = as_written(on_flat, {"cpu", jax.default_backend()})  # The caller picks the device.
    return lambda given: grouped_like(function.results, guarded(*flat(given)))
