"""A program for many sizes. Its arguments and results have padding, which users never see."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np

from ofjax.engine.kernel import PaddableKernel
from ofjax.engine.padding.axes import Dynamic, resized
from ofjax.engine.padding.data import Padded, padded_on_host
from ofjax.engine.place import Location
from ofjax.engine.policy.bounds import Padding
from ofjax.engine.trace import Slots, Trace
from ofjax.engine.value import SCALAR_SPECS, Shape, Spec
from ofjax.engine.xla import compiler, runtime
from ofjax.engine.xla.program import Program, stage


class PaddedProgram(Program):
    """The true sizes, which `Padding.sources` name, are in the slots after those of the trace."""

    def __init__(
        self, trace: Trace, dead: Sequence[int], replaced: Mapping[int, int], padding: Padding
    ) -> None:
        self._padding, first = padding, len(trace.inputs) + len(trace.results)
        self._size_slots = range(first, first + len(padding.sources))
        # An input has the shape that its first reader wants, and a result the one that it is given.
        self._dims: dict[int, tuple] = {}
        for (kernel, sources, targets), sizing in zip(trace.entries, padding.sizings):
            shapes = [spec.physical_shape for spec in (*kernel.inputs, *kernel.outputs)]
            if sizing is not None:
                assert isinstance(kernel, PaddableKernel)
                shapes = kernel.shapes(sizing.dims)
            for slot, shape in zip([*sources, *targets], shapes):
                self._dims.setdefault(slot, shape)
        self._shapes = {
            slot: tuple(
                padding.edges[d.value] if type(d) is Dynamic else d for d in self._dims[slot]
            )
            for slot in (*trace.inputs, *trace.outputs)
        }
        self._dims = {
            s: self._dims[s] for s in trace.outputs if Dynamic in map(type, self._dims[s])
        }
        super().__init__(trace, dead, replaced)

    def _specs(self, trace: Trace) -> tuple[dict[int, Spec], dict[int, Spec]]:
        def padded(slot: int, spec: Spec) -> Spec:
            return Spec(self._shapes[slot], spec.dtype, spec.place)

        inputs = {slot: padded(slot, spec) for slot, spec in trace.inputs.items()}
        outputs = {slot: padded(slot, trace.results[slot]) for slot in trace.outputs}
        return inputs | dict.fromkeys(self._size_slots, SCALAR_SPECS[int]), outputs

    def _key(self, trace: Trace) -> int:
        return trace.structure ^ self._padding.key

    def _stage(self, trace: Trace, slots: dict[int, Any]) -> None:
        stage(trace, slots, self._padding.with_values([slots[s] for s in self._size_slots]))
        for slot in trace.outputs:
            slots[slot] = resized(slots[slot], self._shapes[slot])

    def store(self, slots: Slots, results: Sequence[jax.Array]) -> None:
        super().store(slots, results)
        sizes = [slots[slot] for slot in self._size_slots]
        for slot, dims in self._dims.items():
            shape = tuple([sizes[d.value] if type(d) is Dynamic else d for d in dims])
            if shape != self._shapes[slot]:
                slots[slot] = Padded(slots[slot], shape)

    def _arguments(self, slots: Slots) -> list[Any]:
        return [self._fitted(slots[slot], self._shapes[slot]) for slot in self._arrays]

    def _fitted(self, data: Any, shape: Shape) -> Any:
        """The data at the bounds. Each new size would cost a compile, so the host pads it."""
        array = data.array if type(data) is Padded else data
        if array.shape == shape:
            return array
        if type(data) is Padded and not runtime.is_host(self._place):
            return _resizer(array.shape, shape, array.dtype, self._place)(array)
        return padded_on_host(data, shape)


@lru_cache(maxsize=256)
def _resizer(old: Shape, new: Shape, dtype: np.dtype, place: Location) -> Any:
    """From one bound to another, without waiting for the accelerator. There are few such pairs."""
    sharding = jax.sharding.make_single_device_sharding(runtime.jax_device(place))
    function = partial(resized, shape=new)
    function.__name__ = "resized"  # type: ignore[attr-defined]
    argument = jax.ShapeDtypeStruct(old, dtype, sharding=sharding)
    key = "resized", old, new, dtype
    return compiler.finished(compiler.compile_for(function, [argument], sharding, key=key))
