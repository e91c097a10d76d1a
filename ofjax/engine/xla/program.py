"""Recorded entries as one function, and that function as a compiled XLA program."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import numpy as np

from ofjax.engine.diagnostics.counters import counters
from ofjax.engine.kernel import Kernel, PaddableKernel, PointwiseKernel, Sizing, digest
from ofjax.engine.padding.axes import resized
from ofjax.engine.padding.data import Padded
from ofjax.engine.place import Place
from ofjax.engine.trace import Entry, Slots, Trace
from ofjax.engine.tracing.jitting import jit_named
from ofjax.engine.value import Spec
from ofjax.engine.xla import background, compiler, runtime
from ofjax.engine.xla.memory_check import MemoryCheck
from ofjax.engine.xla.rounding import as_written

_WORTH_STORING = 2**14


class MemoryUsage(NamedTuple):
    """The bytes that a compiled program needs while it runs.

    Attributes:
        arguments: Its inputs, with the parameters and any optimizer state.
        outputs: Its results, with the new parameters and state.
        aliased: The results that are written over arguments, and so take no more memory.
        temporaries: Everything in between, such as activations and gradients.
    """

    arguments: int
    outputs: int
    aliased: int
    temporaries: int

    @property
    def total(self) -> int:
        """All that is needed at once."""
        return self.arguments + self.outputs - self.aliased + self.temporaries


def stage(trace: Trace, slots: dict[int, Any], sizings: Sequence[Sizing | None] = ()) -> list[Any]:
    """Add a trace to the JAX program that is being traced, and return its outputs.

    With `sizings`, one for each entry, the arrays may have padding. None keeps an entry exact.
    """
    shared, remaining = _read_again(trace.entries), iter(sizings)

    def call(entry: Entry, arrays: list[Any]) -> Sequence[Any]:
        kernel, sizing = entry.kernel, next(remaining, None)
        with jax.named_scope(kernel.label):
            if sizing is not None:
                assert isinstance(kernel, PaddableKernel)
                results = jit_named(kernel.name, partial(kernel.padded, sizing))(*arrays)
            elif sizings:
                shapes = [spec.physical_shape for spec in kernel.inputs]
                results = kernel.staged(*map(resized, arrays, shapes))
            else:
                results = kernel.staged(*arrays)
            is_stored = entry.targets.start in shared and _is_worth_storing(kernel)
            return jax.lax.optimization_barrier(results) if is_stored else results

    return trace.evaluate(slots, call)


def _read_again(entries: Sequence[Entry]) -> set[int]:
    """The slots that several entries read, of which one at least is not pointwise."""
    readers = Counter(slot for entry in entries for slot in set(entry.sources))
    whole = (e.sources for e in entries if not isinstance(e.kernel, PointwiseKernel))
    return {slot for sources in whole for slot in sources if readers[slot] > 1}


def _is_worth_storing(kernel: Kernel) -> bool:
    """On the CPU, XLA repeats a pointwise op for each reader, and so a chain of residual sums."""
    is_pointwise = isinstance(kernel, PointwiseKernel) and runtime.is_host(kernel.place)
    return is_pointwise and math.prod(kernel.outputs[0].shape) >= _WORTH_STORING


class Program:
    """One XLA executable for a trace, which reuses the memory of `dead` inputs.

    `replaced` maps an output to the input whose place it takes, as a parameter's update does. The
    compile goes on in the background, and the first launch waits for it.

    Attributes:
        compiled: The executable to come.
    """

    def __init__(self, trace: Trace, dead: Sequence[int], replaced: Mapping[int, int]) -> None:
        inputs, results = self._specs(trace)
        # Python scalars travel as one array per dtype: every argument costs a transfer.
        packs: dict[np.dtype, list[int]] = defaultdict(list)
        for slot, spec in inputs.items():
            if spec.place is None:
                packs[spec.dtype].append(slot)

        # JAX gives the first donated argument to the first output that it fits, and so on.
        donors = _pair_donors(
            {slot: results[slot] for slot in trace.outputs},
            {slot: inputs[slot] for slot in dead if slot in inputs},
            replaced,
        )
        returned = list(dict.fromkeys([*donors, *trace.outputs]))
        array_inputs = [slot for slot, spec in inputs.items() if spec.place is not None]
        arrays = list(dict.fromkeys([*donors.values(), *array_inputs]))

        def run(*arguments: jax.Array) -> list[jax.Array]:
            slots = dict(zip(arrays, arguments))
            for members, pack in zip(packs.values(), arguments[len(arrays) :]):
                slots.update(zip(members, jax.numpy.unstack(pack)))
            self._stage(trace, slots)
            return [slots[slot] for slot in returned]

        last = trace.entries[-1].kernel
        self._place, platform = last.place, runtime.platform_of(last.place.kind)
        # A name that is unique to a process would hide the program from the next one.
        is_portable = trace.is_portable
        names = [(entry.kernel.name, entry.kernel.inputs) for entry in trace.entries]
        key = digest(self._key(trace) if is_portable else names, donors, platform)
        run.__name__ = f"{last.name}_{key % 2**32:08x}"
        specs = [inputs[slot] for slot in arrays]
        specs += [Spec((len(members),), dtype, last.place) for dtype, members in packs.items()]
        self.compiled = self._compile(
            as_written(run, [platform]),
            specs,
            [results[slot] for slot in returned],
            range(len(donors)),
            key if is_portable else None,
        )
        self._arrays, self._packs, self._returned = arrays, packs, returned
        self._donated = len(donors)

    def _specs(self, trace: Trace) -> tuple[dict[int, Spec], dict[int, Spec]]:
        """By slot, what the executable takes and what it may give."""
        return trace.inputs, trace.results

    def _key(self, trace: Trace) -> int:
        return trace.key

    def _stage(self, trace: Trace, slots: dict[int, Any]) -> None:
        stage(trace, slots)

    def _compile(
        self,
        function: Any,
        inputs: Sequence[Spec],
        outputs: Sequence[Spec],
        donated: range,
        key: int | None,
    ) -> Future:
        sharding = jax.sharding.make_single_device_sharding(runtime.jax_device(self._place))
        arguments = [
            jax.ShapeDtypeStruct(spec.physical_shape, spec.dtype, sharding=sharding)
            for spec in inputs
        ]
        return compiler.compile_for(function, arguments, sharding, donated, key)

    @cached_property
    def _run(self) -> Callable[..., Any]:
        """Runs the executable on the data of values."""
        return compiler.finished(self.compiled)

    @cached_property
    def memory(self) -> MemoryUsage:
        sizes = compiler.finished(self.compiled).memory_analysis()
        return MemoryUsage(
            sizes.argument_size_in_bytes,
            sizes.output_size_in_bytes,
            sizes.alias_size_in_bytes,
            sizes.temp_size_in_bytes,
        )

    @cached_property
    def _memory_check(self) -> MemoryCheck:
        return MemoryCheck(self._place, self.memory.total - self.memory.arguments)

    def launch(self, slots: Slots) -> None:
        """Start the program on the contents of `slots` and fill in its outputs, without waiting."""
        arrays, packs = self._prepare(slots)
        self.store(slots, self._run(*arrays, *packs))

    def launch_in_background(self, slots: Slots) -> Future:
        """`launch` on another thread, for the CPU. The caller must `store` the results."""
        (arrays, packs), place = self._prepare(slots), self._place
        arguments = [background.moved(array, place) for array in arrays]
        arguments += [background.moved_scalars(x.tobytes(), x.dtype, place) for x in packs]
        return background.start(self._run, arguments)

    def store(self, slots: Slots, results: Sequence[jax.Array]) -> None:
        """Fill in the outputs."""
        for slot, result in zip(self._returned, results):
            slots[slot] = result

    def _prepare(self, slots: Slots) -> tuple[list[Any], list[np.ndarray]]:
        self._memory_check.run()
        counters.launches += 1
        counters.donated_buffers += self._donated
        return self._arguments(slots), [
            np.fromiter(map(slots.__getitem__, members), dtype, len(members))
            for dtype, members in self._packs.items()
        ]

    def _arguments(self, slots: Slots) -> list[Any]:
        arrays = list(map(slots.__getitem__, self._arrays))
        if Padded in map(type, arrays):
            return [np.asarray(x) if type(x) is Padded else x for x in arrays]
        return arrays


def _layout(spec: Spec) -> tuple:
    # Global arrays of one shape have unlike shards, unless the same axes are split.
    return (spec.physical_shape, spec.dtype) if isinstance(spec.place, Place) else (spec,)


def _pair_donors(
    outputs: dict[int, Spec], dead: dict[int, Spec], replaced: Mapping[int, int]
) -> dict[int, int]:
    """Choose for each output a dead input to overwrite: the one it replaces, or any that fits.

    The first choice matters, because XLA copies an input that is overwritten while still needed.
    """
    donors = {}
    for slot, spec in outputs.items():
        if replaced.get(slot) in dead and _layout(dead[replaced[slot]]) == _layout(spec):
            donors[slot] = replaced[slot]
            del dead[replaced[slot]]
    spare = defaultdict(list)
    for slot, spec in dead.items():
        spare[_layout(spec)].append(slot)
    for slot, spec in outputs.items():
        if slot not in donors and spare[_layout(spec)]:
            donors[slot] = spare[_layout(spec)].pop(0)
    return donors
