"""A trace: a recorded program, as an immutable value.

Its values are numbered, and a number is called a slot. The queue, checkpointing, Graph and `pure`
all record with a `TraceBuilder`, and all run the result with `Trace.evaluate`, each in its own way.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from ofjax.engine.kernel import Kernel, digest
from ofjax.engine.value import Number, Spec, Value

Slots = list[Any] | dict[int, Any]
"""What each slot holds while a trace runs: an array, a JAX tracer, a `Value` or a number."""


class Entry(NamedTuple):
    """One call of a kernel, which reads the slots `sources` and fills the slots `targets`."""

    kernel: Kernel
    sources: Sequence[int]
    targets: range


Interpreter = Callable[[Entry, list[Any]], Sequence[Any]]
"""Gives an entry's results, from what its sources hold."""


@dataclass(frozen=True)
class Trace:
    """Calls in order, and the slots that are wanted from them."""

    entries: tuple[Entry, ...]
    outputs: tuple[int, ...]

    @staticmethod
    def pruned(
        entries: Sequence[Entry], outputs: Iterable[int], known: Container[int] = ()
    ) -> Trace:
        """Only the entries that the outputs need, if the slots `known` are filled already."""
        outputs = tuple(outputs)
        needed, kept = set(outputs), []
        for entry in reversed(entries):
            if any(slot in needed and slot not in known for slot in entry.targets):
                needed.update(entry.sources)
                kept.append(entry)
        return Trace(tuple(reversed(kept)), outputs)

    @staticmethod
    def of(kernel: Kernel, wanted: Iterable[int]) -> Trace:
        """One call, on the first slots. `wanted` are positions among its results."""
        count = len(kernel.inputs)
        entry = Entry(kernel, range(count), range(count, count + len(kernel.outputs)))
        return Trace((entry,), tuple(count + position for position in wanted))

    @cached_property
    def results(self) -> dict[int, Spec]:
        """All the slots that its entries fill, of which the `outputs` are some."""
        return {s: spec for e in self.entries for s, spec in zip(e.targets, e.kernel.outputs)}

    @cached_property
    def inputs(self) -> dict[int, Spec]:
        """The slots that its entries read and do not fill, in the order of first use."""
        read = {s: spec for e in self.entries for s, spec in zip(e.sources, e.kernel.inputs)}
        return {slot: spec for slot, spec in read.items() if slot not in self.results}

    @cached_property
    def key(self) -> int:
        """Equal for traces that compute the same from the same slots, in any process."""
        return digest([(e.kernel.key, *e.sources, e.targets) for e in self.entries], self.outputs)

    @cached_property
    def structure(self) -> int:
        """As `key`, but equal too for traces that differ only in their sizes."""
        calls = [(e.kernel.structure, *e.sources, e.targets) for e in self.entries]
        return digest(calls, self.outputs)

    @property
    def is_portable(self) -> bool:
        """Whether its `key` means the same in another process."""
        return all(entry.kernel.identity.is_portable for entry in self.entries)

    def depending_on(self, slots: Iterable[int]) -> set[int]:
        """These slots, and all that are computed from them."""
        found = set(slots)
        for entry in self.entries:
            if not found.isdisjoint(entry.sources):
                found.update(entry.targets)
        return found

    def with_kernels(self, replacement: Callable[[Kernel], Kernel]) -> Trace:
        entries = tuple(entry._replace(kernel=replacement(entry.kernel)) for entry in self.entries)
        return Trace(entries, self.outputs)

    def steps(self, slots: Slots, interpreter: Interpreter) -> Iterator[Entry]:
        """Run the entries in order, and yield each one once its targets are filled."""
        for entry in self.entries:
            results = interpreter(entry, [slots[source] for source in entry.sources])
            for target, result in zip(entry.targets, results):
                slots[target] = result
            yield entry

    def evaluate(self, slots: Slots, interpreter: Interpreter) -> list[Any]:
        """Run all the entries on `slots`, whose inputs are filled, and return the outputs."""
        for _ in self.steps(slots, interpreter):
            pass
        return [slots[slot] for slot in self.outputs]


class TraceBuilder:
    """Collects the entries of a trace. A subclass knows which slot stands for a `Value`.

    Attributes:
        slots: For each slot, what it is known to hold: a number, an input's data, or None.
    """

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.slots: list[Any] = []

    def slot_of(self, value: Value) -> int:
        """The slot of an earlier result, or else one for the value as an input."""
        raise NotImplementedError

    def new_slot(self, content: Any = None) -> int:
        self.slots.append(content)
        return len(self.slots) - 1

    def append(self, kernel: Kernel, operands: Sequence[Value | Number]) -> Entry:
        """Add a call. Each number gets a slot of its own, so that it is data, and no constant."""
        sources, slots = [], self.slots
        for operand in operands:  # Every op passes here, and a comprehension is slower.
            if not isinstance(operand, Value):
                sources.append(len(slots))
                slots.append(operand)
            elif operand.queue is self:
                sources.append(operand.slot)
            else:
                sources.append(self.slot_of(operand))
        start = len(slots)
        slots += [None] * len(kernel.outputs)
        # `Entry(...)` is a call in Python. The collector stops tracking a tuple of numbers.
        entry = tuple.__new__(Entry, (kernel, tuple(sources), range(start, len(slots))))
        self.entries.append(entry)
        return entry

    def trace(self, outputs: Iterable[int]) -> Trace:
        """What has been collected so far, as far as these slots need it."""
        return Trace.pruned(self.entries, outputs)
