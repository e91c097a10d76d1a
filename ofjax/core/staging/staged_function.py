"""A staged function: a trace whose inputs and outputs have names."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ofjax.engine.kernel import Kernel, Sizing, digest
from ofjax.engine.place import GlobalLayout, Location
from ofjax.engine.recording import Recording
from ofjax.engine.trace import Trace
from ofjax.engine.value import Number, Spec, Value, rearrange
from ofjax.engine.xla.program import stage


class Arguments(NamedTuple):
    """What a staged function takes: as `Var`s, as `Value`s or as arrays.

    Attributes:
        inputs: What its caller passes.
        feeds: What is fetched anew for each call, such as a learning rate or a random key.
        sums: In a loop, the running totals of the gradients.
        state: The old values of the storages that it writes.
        fault: In a loop, the error flag of the iterations so far, if it has checks.
        fixed: What it only reads: other storages, and then the constants of the recording.
    """

    inputs: Sequence[Any] = ()
    feeds: Sequence[Any] = ()
    sums: Sequence[Any] = ()
    state: Sequence[Any] = ()
    fault: Sequence[Any] = ()
    fixed: Sequence[Any] = ()

    @property
    def carried(self) -> list[Any]:
        """What one iteration of a loop takes from the one before."""
        return [*self.sums, *self.state, *self.fault]


class Results(NamedTuple):
    """What it gives: the outputs, the new sums and state, and an error flag if it has checks."""

    outputs: Sequence[Any] = ()
    sums: Sequence[Any] = ()
    state: Sequence[Any] = ()
    fault: Sequence[Any] = ()

    @property
    def carried(self) -> list[Any]:
        return [*self.sums, *self.state, *self.fault]


Groups = TypeVar("Groups", Arguments, Results)
JaxFunction = Callable[[Arguments], Results]


def flat(groups: Iterable[Sequence[Any]]) -> list[Any]:
    """The members of all the groups in one list, as a kernel takes or gives them."""
    return list(itertools.chain(*groups))


def slices(groups: Iterable[Sequence[Any]]) -> list[slice]:
    """Where each group lies in the `flat` list."""
    ends = itertools.accumulate(map(len, groups), initial=0)
    return list(itertools.starmap(slice, itertools.pairwise(ends)))


def grouped_like(model: Groups, items: Iterable[Any]) -> Groups:
    """Undo `flat`, with groups as long as the model's."""
    return type(model)(*map(list(items).__getitem__, slices(model)))


class Var(NamedTuple):
    """An argument or a result: a slot of the trace, and the spec of what it holds."""

    slot: int
    spec: Spec


@dataclass(frozen=True)
class StagedFunction:
    """A recording that has ended. It refers to no array, so a cache may keep it.

    Attributes:
        scalars: By slot, the Python numbers that its ops were given. Here they are constants.
    """

    trace: Trace
    arguments: Arguments
    results: Results
    scalars: Mapping[int, Number]

    @cached_property
    def key(self) -> int:
        """Equal for functions that compute the same, in any process."""
        groups = [*self.arguments, *self.results]
        signature = [[(var.slot, var.spec.order) for var in group] for group in groups]
        # As bytes, because NaN prints without its sign.
        scalars = {slot: (type(x), np.asarray(x).tobytes()) for slot, x in self.scalars.items()}
        return digest(self.trace.key, signature, scalars)

    @cached_property
    def places(self) -> list[Location]:
        """The devices and placements that its arrays are on."""
        specs = [*self.trace.results.values(), *[var.spec for var in flat(self.arguments)]]
        return list(dict.fromkeys(spec.place.whole for spec in specs if spec.place is not None))

    @cached_property
    def placements(self) -> list[GlobalLayout]:
        return [place for place in self.places if isinstance(place, GlobalLayout)]

    def with_kernels(self, replacement: Callable[[Kernel], Kernel]) -> StagedFunction:
        return replace(self, trace=self.trace.with_kernels(replacement))

    def __call__(
        self,
        arrays: Arguments,
        scalars: Mapping[int, Any] | None = None,
        sizings: Sequence[Sizing | None] = (),
    ) -> Results:
        """The pure JAX function, on arrays in logical order. A padded program gives the rest."""
        slots = dict(scalars or {slot: np.asarray(x) for slot, x in self.scalars.items()})
        for var, array in zip(flat(self.arguments), flat(arrays), strict=True):
            slots[var.slot] = rearrange(array, None, var.spec.order)
        pairs = zip(stage(self.trace, slots, sizings), flat(self.results))
        return grouped_like(self.results, [rearrange(x, var.spec.order, None) for x, var in pairs])


def staged(
    recording: Recording, arguments: Arguments, results: Results
) -> tuple[StagedFunction, list[Value]]:
    """End a recording, as a function between some of its values.

    Also returns the constants, which a caller must pass at the end of `fixed`.
    """

    def variables(values: Iterable[Value]) -> list[Var]:
        return [Var(recording.slot_of(value), value.spec) for value in values]

    gives = Results._make(map(variables, results))
    constants = list(recording.inputs)  # Only now, as a result may be a constant that no op read.
    takes = Arguments._make(
        map(variables, arguments._replace(fixed=[*arguments.fixed, *constants]))
    )
    given = {var.slot for var in flat(takes)}
    trace = Trace.pruned(recording.entries, [var.slot for var in flat(gives)], known=given)
    recording.sealed = True
    return StagedFunction(trace, takes, gives, recording.scalars()), constants
