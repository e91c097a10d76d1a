"""Python that a recorded function needs in its midst, to fetch rows for keys that it computes.

The function stays one program. Before each call, the ops behind the keys run by themselves, and the
rows become one more input.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ofjax.core.context import context
from ofjax.core.dispatch.dispatcher import run
from ofjax.core.dispatch.queueing import record_again
from ofjax.core.spmd.resharding import in_logical_order
from ofjax.core.staging.loop import Loop
from ofjax.core.staging.staged_function import Arguments, Var
from ofjax.engine.recording import Recording
from ofjax.engine.value import Number, Spec, Value
from ofjax_ops import accumulation

Find = Callable[..., Value]
"""From the spec of the result, and the keys, to the rows. It must treat each key by itself."""


class Lookup(NamedTuple):
    """A call of `find` in a recording."""

    find: Find
    keys: list[Var]
    placeholder: Value


def looked_up(find: Find, spec: Spec, *keys: Value) -> Value:
    """`find(spec, *keys)`, or while recording what stands for it."""
    if (capture := context.capture) is None:
        return find(spec, *keys)
    variables = [Var(capture.recording.slot_of(key), key.spec) for key in keys]
    capture.lookups.append(Lookup(find, variables, capture.recording.placeholder(spec)))
    return capture.lookups[-1].placeholder


class Prologue:
    """The lookups of a loop, whose results are its last inputs."""

    def __init__(self, lookups: Sequence[Lookup], recording: Recording, loop: Loop) -> None:
        self._loop = loop
        self._lookups = [
            (find, keys, Var(rows.slot, rows.spec), recording.trace(key.slot for key in keys))
            for find, keys, rows in lookups
        ]
        carried = {var.slot for var in loop.body.arguments.state} if loop.count > 1 else set()
        if any(not carried.isdisjoint([*t.inputs, *t.outputs]) for *_, t in self._lookups):
            raise RuntimeError(
                "under gradient accumulation, an embedding's keys cannot depend on a tensor that "
                "build writes to, as all micro-batches are looked up before the first one runs"
            )

    def __call__(self, given: Arguments) -> list[Value]:
        """The rows, from all the other arguments."""
        loop, takes, found = self._loop, self._loop.body.arguments, list(given.inputs)
        for find, keys, rows, trace in self._lookups:
            needed, turns = {*trace.inputs, *trace.outputs}, []
            for turn in range(loop.count):
                feeds = given.feeds[turn * len(takes.feeds) :]
                pairs = [*zip(takes.feeds, feeds), *zip(takes.state, given.state)]
                pairs += zip(takes.fixed, given.fixed)
                slots: dict[int, Value | Number] = dict(loop.body.scalars)
                slots |= {var.slot: _ordered(x, var) for var, x in pairs if var.slot in needed}
                for var, whole in zip(takes.inputs, found):
                    if var.slot in needed:
                        slots[var.slot] = self._piece(whole, var, turn)
                turns.append(record_again(trace, slots))
            found.append(looked_up(find, loop.joined(rows), *map(self._joined, zip(*turns), keys)))
        return found[len(given.inputs) :]

    def _piece(self, whole: Value, var: Var, turn: int) -> Value:
        if (count := self._loop.count) == 1:
            return in_logical_order(whole)
        place = var.spec.place
        assert place is not None
        options = {"count": count, "ways": place.ways(0), "turn": turn}
        return run(accumulation.piece, whole, place=place, **options)[0]

    def _joined(self, pieces: Sequence[Value], var: Var) -> Value:
        if len(pieces) == 1:
            return pieces[0]
        place = var.spec.place
        assert place is not None
        return run(accumulation.joined, *pieces, place=place, ways=place.ways(0))[0]


def _ordered(argument: Value | Number, var: Var) -> Value | Number:
    """A constant keeps the axis order that it was recorded with, and any other has none."""
    is_in_order = not isinstance(argument, Value) or argument.spec.order == var.spec.order
    return argument if is_in_order else in_logical_order(argument)  # type: ignore[arg-type]
