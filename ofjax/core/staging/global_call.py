"""A staged function of global arrays, as a kernel that every rank runs."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp

from ofjax.core.dispatch.dispatcher import run
from ofjax.core.spmd.resharding import in_logical_order
from ofjax.core.staging.loop import Loop
from ofjax.core.staging.staged_function import (
    Arguments,
    Results,
    StagedFunction,
    Var,
    flat,
    grouped_like,
)
from ofjax.core.tensor.storage import Storage
from ofjax.engine.cluster.lockstep.lineage import rounded
from ofjax.engine.kernel import Identity
from ofjax.engine.place import GlobalLayout, union
from ofjax.engine.recording import Recording
from ofjax.engine.spmd import sharding
from ofjax.engine.spmd.global_kernel import GlobalKernel, ImmediateKernel, Routine
from ofjax.engine.spmd.schedule import Schedule
from ofjax.engine.value import Value
from ofjax_ops import views


def kernel_of(loop: Loop) -> ImmediateKernel:
    """One program if a loop is on one placement, and otherwise a schedule of programs.

    A single call donates its global state, and a loop only its sums, because the call around it
    still needs the old state.
    """

    def function(*arrays: Any) -> list[Any]:
        return flat(loop(grouped_like(loop.argument_specs, arrays)))

    body = loop.body
    inputs, outputs = flat(loop.argument_specs), flat(loop.result_specs)
    has_routines = any(isinstance(entry.kernel, Routine) for entry in body.trace.entries)
    is_one_program = len(body.places) == 1 and not has_routines
    identity = Identity(loop.key, is_portable=body.trace.is_portable)
    kernel: ImmediateKernel
    if loop.count > 1 and is_one_program and not any(spec.order for spec in inputs):
        place = body.placements[0]
        kernel = GlobalKernel("graph", identity, function, inputs, outputs, place)
    else:
        pairs = [*zip(body.results.sums, body.arguments.sums)]
        if loop.count == 1:
            pairs += zip(body.results.state, body.arguments.state)
        donated = {new.slot: old.slot for new, old in pairs if loop.count > 1 or is_global(old)}
        schedule = Schedule(body.trace, donated)
        launch, place = _launcher(loop, schedule), union(body.placements)
        kernel = Routine("graph", identity, launch, inputs, outputs, place)
        kernel.memory = schedule.memory
    kernel.details = _global_calls(body)
    return kernel


def is_global(var: Var | Value) -> bool:
    """Whether it lies on ranks, and not on one device."""
    return isinstance(var.spec.place, GlobalLayout)


def _global_calls(body: StagedFunction) -> list[tuple[int, list[Any]]]:
    """The calls that all ranks must have recorded, with the numbers that they were given."""
    return [
        (kernel.digest, [rounded(body.scalars.get(slot)) for slot in sources])
        for kernel, sources, _ in body.trace.entries
        if isinstance(kernel, ImmediateKernel) and isinstance(kernel.outputs[0].place, GlobalLayout)
    ]


def _launcher(loop: Loop, schedule: Schedule) -> Callable[..., list]:
    takes, gives = loop.body.arguments, loop.body.results
    carried = {new.slot: old.slot for new, old in zip(gives.carried, takes.carried)}

    def launch(*data: Any) -> list:
        iterations = _first_slots(loop, grouped_like(loop.argument_specs, data))
        schedule.run(iterations, carried)
        joined = [_joined([slots[var.slot] for slots in iterations], var) for var in gives.outputs]
        return [*joined, *[iterations[-1][var.slot] for var in gives.carried]]

    return launch


def _first_slots(loop: Loop, given: Arguments) -> list[dict[int, Any]]:
    """What each iteration starts with, apart from what it takes from the one before."""
    takes, feeds = loop.body.arguments, iter(given.feeds)
    pieces = {var.slot: _cut(loop, data, var) for var, data in zip(takes.inputs, given.inputs)}
    common = {
        **loop.body.scalars,
        **{var.slot: data for var, data in zip(takes.fixed, given.fixed)},
    }
    iterations = [
        common
        | {slot: each[number] for slot, each in pieces.items()}
        | {var.slot: next(feeds) for var in takes.feeds}
        for number in range(loop.count)
    ]
    iterations[0].update({var.slot: data for var, data in zip(takes.carried, given.carried)})
    return iterations


def _cut(loop: Loop, data: Any, piece: Var) -> Sequence[Any]:
    if loop.count == 1 or data is None:
        return [data] * loop.count
    return jnp.split(sharding.piece_of(data, loop.joined(piece)), loop.count)


def _joined(parts: list[Any], piece: Var) -> Any:
    if len(parts) == 1 or parts[0] is None:
        return parts[0]
    pieces = [sharding.piece_of(part, piece.spec) for part in parts]
    return jnp.concatenate(pieces) if piece.spec.shape else jnp.stack(pieces)


def with_own_arrays(results: Results, recording: Recording) -> Results:
    """The results in logical order, each computed by the recording, and no two in one slot."""
    unclaimed = {slot for entry in recording.entries for slot in entry.targets}
    own = []
    for result in flat(results):
        if result.spec.order or recording.slot_of(result) not in unclaimed:
            (result,) = run(views.take, result, steps=(), place=result.spec.place)
        unclaimed.discard(result.slot)
        own.append(result)
    return grouped_like(results, own)


def prepare_to_donate(storage: Storage) -> None:
    """Let a program use up a storage's array. It gets a copy if anything else refers to the value.

    That may be another thread's queue, which has taken the array itself.
    """
    spec, data, other = storage.value.spec, storage.value.computed(), weakref.ref(storage.value)
    lineage, storage.value = storage.value.lineage, Value(spec, data)
    storage.value.lineage = lineage
    if other() is not None and data is not None:
        storage.value.data = sharding.unshared(sharding.piece_of(data, spec))


def assembled_operands(given: Arguments, constants: list[Value]) -> list[Any]:
    """The kernel's operands. The data of each global one is assembled in place, for later calls."""
    operands = [in_logical_order(x) if isinstance(x, Value) else x for x in flat(given)] + constants
    for operand in operands:
        if type(operand) is Value and operand.data is not None and is_global(operand):
            operand.data = sharding.assembled(operand.computed(), operand.spec)
    return operands
