"""A staged function tied to the storages that it reads and writes: what an `nn.Graph` calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np

from ofjax.core.dispatch.checks import add_check
from ofjax.core.dispatch.dispatcher import run, value_of
from ofjax.core.dispatch.queueing import host_value, record
from ofjax.core.spmd.resharding import replicated_to, value_at
from ofjax.core.staging import batch_feed, global_call
from ofjax.core.staging.capture import Capture, Unwritten, numbers_for
from ofjax.core.staging.lookups import Prologue
from ofjax.core.staging.loop import Loop
from ofjax.core.staging.loop_kernel import LoopKernel, scalar_bits
from ofjax.core.staging.staged_function import (
    Arguments,
    Results,
    StagedFunction,
    flat,
    slices,
    staged,
)
from ofjax.core.tensor.base import wrap
from ofjax.core.tensor.mutation import write_storages
from ofjax.core.tensor.storage import Storage
from ofjax.engine.kernel import Kernel
from ofjax.engine.place import CPU, Place, union
from ofjax.engine.queue import LOCK
from ofjax.engine.spmd.global_kernel import ImmediateKernel
from ofjax.engine.value import SCALAR_SPECS, Number, Spec, Value, Zeros
from ofjax.engine.xla.program import MemoryUsage
from ofjax_ops import checks, pointwise, shape

if TYPE_CHECKING:
    from ofjax._tensor import Tensor

_SPEC, _REBINDINGS = attrgetter("spec"), attrgetter("rebindings")


class StagedCall:
    """A recorded function from tensors to tensors. Calling it queues one op, off the tape.

    With `repeats`, the function is recorded on one of that many pieces of each input, cut along
    the first axis, and a call loops over the pieces. `summed()`, which is asked once the function
    has been recorded, says how many of the last results are added up over the loop. The others are
    joined along their first axis. `adapt` may replace each kernel of the recording.
    """

    def __init__(
        self,
        function: Callable[..., Sequence[Tensor]],
        specs: Sequence[Spec],
        repeats: int = 1,
        summed: Callable[[], int] = lambda: 0,
        adapt: Callable[[Kernel], Kernel] = lambda kernel: kernel,
    ) -> None:
        if repeats > 1:
            specs = [Spec((s.shape[0] // repeats, *s.shape[1:]), s.dtype, s.place) for s in specs]
        capture = Capture()
        inputs, outputs = capture.record(function, specs)
        recording, self._caches = capture.recording, capture.caches
        self._written, self._escaped = list(capture.written), capture.escaped
        self._read = [storage for storage in capture.placeholders if storage not in capture.written]
        self._feeds, self._place = capture.feeds * repeats, recording.place
        self.error_factories = recording.check.error_factories if recording.check else []
        self._rebindings = self._count_rebindings()
        self.is_global = bool(recording.placements)

        arguments, results = self._signature(capture, inputs, outputs, summed(), repeats > 1)
        body, self._constants = staged(recording, arguments, results)
        loop = self._loop = Loop(body.with_kernels(adapt), repeats)
        self._batches = capture.batch_feeds and batch_feed.repeated(capture.batch_feeds, repeats)
        self._batch_specs = loop.argument_specs.inputs[
            len(specs) : len(inputs) - len(capture.lookups)
        ]
        self._prologue = Prologue(capture.lookups, recording, loop) if capture.lookups else None
        self._no_fault = [
            value_at(np.array(checks.NO_FAULT), flag.spec.place) for flag in arguments.fault
        ]
        self._callee: ImmediateKernel | None = None
        self._result_slices = slices(loop.body.results)
        self._kernels: dict[tuple[Spec, ...], LoopKernel] = {}
        self._donated: list[Storage] = []
        if body.placements:
            self._callee = global_call.kernel_of(loop)
            self._donated = [
                s for s in self._written if repeats == 1 and global_call.is_global(s.value)
            ]
        else:
            assert isinstance(self._place, Place)
            self._constants.append(host_value(scalar_bits(loop), self._place))

    def _signature(
        self, capture: Capture, inputs: list[Value], outputs: list[Value], summed: int, loops: bool
    ) -> tuple[Arguments, Results]:
        """Name the recording's values, and record what carries sums and faults through a loop."""
        recording, kept = capture.recording, len(outputs) - summed
        arguments = Arguments(
            inputs,
            capture.fed,
            sums=[recording.placeholder(addend.spec) for addend in outputs[kept:]],
            state=[capture.placeholders[storage] for storage in self._written],
            fixed=[capture.placeholders[storage] for storage in self._read],
        )
        with capture.resumed():
            pairs = zip(arguments.sums, outputs[kept:])
            sums = [run(pointwise.add, *pair, place=pair[0].spec.place)[0] for pair in pairs]
            results = Results(outputs[:kept], sums, list(capture.written.values()))
            if (check := recording.check) is not None and loops:
                earlier = recording.placeholder(check.fault.spec)
                arguments = arguments._replace(fault=[earlier])
                results = results._replace(fault=run(checks.first_fault, earlier, check.fault, 0))
            elif check is not None:
                everyone = union(recording.placements) if recording.placements else CPU
                results = results._replace(fault=[replicated_to(check.fault, everyone)])
            for result in flat(results):
                recording.slot_of(result)  # A constant may be on a placement that no op has used.
            if recording.placements:
                results = global_call.with_own_arrays(results, recording)
        return arguments, results

    def fill_caches(self, inputs: Sequence[Tensor]) -> None:
        """Without a call, make the writes that every call makes alike.

        The function may believe that it has filled a cache, and never fill it again. The `inputs`
        keep their values for the call to come.
        """
        given = {tensor._storage for tensor in inputs}
        write_storages([(storage, new) for storage, new in self._caches if storage not in given])
        self._caches = []

    def parts(self) -> tuple[StagedFunction, list[Storage], list[Value]]:
        """The function, and the storages and the constants that are its `fixed` arguments."""
        if self.is_global or self._batches or self._prologue:
            raise RuntimeError(
                "a Graph with global tensors, a reader or a one_embedding table cannot be "
                "exported. Export one of a local model, which takes the batch or the rows."
            )
        return self._loop.body, self._read, self._constants

    def is_stale(self) -> bool:
        """Whether a tensor that the function used has since been given another storage."""
        return self._count_rebindings() != self._rebindings

    def _count_rebindings(self) -> int:
        return sum(map(_REBINDINGS, self._written + self._read))

    @property
    def memory(self) -> MemoryUsage | None:
        """What it needs on this rank, if it is global. For a local one, ask the queue."""
        return getattr(self._callee, "memory", None)

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        """The outputs, and then the sums."""
        with LOCK:
            self._caches = []
            given = self._arguments(inputs)
            if self._callee is None:
                operands = flat((*given, self._constants))
                values = record(self._kernel_for(given, operands), operands)
            else:
                values = record(
                    self._callee, global_call.assembled_operands(given, self._constants)
                )
            kept, sums, state, faults = map(values.__getitem__, self._result_slices)
            outputs = kept + sums
            # The recording guarded these writes already.
            write_storages(zip(self._written, state))
            for fault in faults:
                add_check(fault, self.error_factories, outputs)
        return list(map(wrap, outputs))

    def _kernel_for(self, given: Arguments, operands: Sequence[Value | Number]) -> LoopKernel:
        """The tensors may differ from those recorded in their axis orders and devices."""
        key = tuple(map(_SPEC, [*given.inputs, *given.state, *given.fixed]))
        if (kernel := self._kernels.get(key)) is None:
            specs = [x.spec if isinstance(x, Value) else SCALAR_SPECS[type(x)] for x in operands]
            kernel = self._kernels[key] = LoopKernel(self._loop, specs, self._place)
        return kernel

    @property
    def structure(self) -> int | None:
        """Equal for recordings that one padded program may serve. A global one is never padded."""
        return None if self._callee else self._loop.body.trace.structure

    def _arguments(self, inputs: Sequence[Tensor]) -> Arguments:
        values, feeds = list(map(value_of, inputs)), numbers_for(self._feeds)
        if self._batches:
            values += batch_feed.arrays_for(self._batches, self._batch_specs)
        sums = [_zeros(var.spec) for var in self._loop.body.arguments.sums]
        for storage in self._escaped:
            if type(storage.value) is Unwritten:  # The function takes it, but does not read it.
                storage.value = Zeros(storage.value.spec)
        for storage in self._donated:
            global_call.prepare_to_donate(storage)
        state, fixed = list(map(Storage.load, self._written)), list(map(Storage.load, self._read))
        if self._prologue is not None:
            known = Arguments(values, feeds, state=state, fixed=[*fixed, *self._constants])
            values += self._prologue(known)
        return Arguments(values, feeds, sums, state, self._no_fault, fixed)


def _zeros(spec: Spec) -> Value:
    return run(shape.full, 0, shape=spec.shape, dtype=spec.dtype, place=spec.place)[0]
