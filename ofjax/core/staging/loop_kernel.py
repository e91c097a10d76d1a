"""A loop over a staged function as one kernel: what the call of a local Graph queues."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from jax import lax

from ofjax.core.staging.loop import Loop
from ofjax.core.staging.staged_function import Arguments, Results, flat, grouped_like
from ofjax.engine.kernel import Identity, PaddableKernel, Sizing, cost_of, digest
from ofjax.engine.padding.axes import bounds, resized
from ofjax.engine.place import Location
from ofjax.engine.tracing.costs import Cost
from ofjax.engine.value import Number, Spec, rearrange


def scalar_bits(loop: Loop) -> np.ndarray:
    """The real numbers that the loop's ops were given, as the bits of int64s and float64s."""
    numbers = [x for x in loop.body.scalars.values() if type(x) is not complex]
    return np.array(
        [np.float64(x).view(np.int64) if type(x) is float else x for x in numbers], np.int64
    )


class LoopKernel(PaddableKernel):
    """Takes the loop's arguments, in any axis order, and last its `scalar_bits`.

    At exact sizes those numbers are constants. A padded program reads them, since they may follow
    from the sizes, as the start of `x[:, -1]` does.
    """

    def __init__(self, loop: Loop, inputs: Sequence[Spec], place: Location) -> None:
        self._loop, body = loop, loop.body
        self.members = [entry.kernel for entry in body.trace.entries]
        groups = [*body.arguments, *body.results]
        signature = [[(var.slot, var.spec.order) for var in group] for group in groups]
        scalars = {slot: x if type(x) is complex else type(x) for slot, x in body.scalars.items()}
        identity = Identity(
            digest(body.trace.structure, signature, scalars, loop.count),
            loop.key,
            body.trace.is_portable,
        )
        super().__init__("graph", identity, self._exact, inputs, place)
        self.outputs = tuple(
            Spec(spec.shape, spec.dtype, place) for spec in flat(loop.result_specs)
        )

    def _arguments(self, arrays: Sequence[Any]) -> Arguments:
        logical = [rearrange(x, spec.order, None) for x, spec in zip(arrays, self.inputs)]
        return grouped_like(self._loop.argument_specs, logical)

    def _exact(self, *arrays: Any) -> list[Any]:
        return flat(self._loop(self._arguments(arrays)))

    def cost_at(self, sizing: Sizing) -> Cost:
        sizings = sizing.members or [None] * len(self.members)
        numpy, xla, to_compile = Cost.total(map(cost_of, self.members, sizings))
        return Cost(numpy * self._loop.count, xla * self._loop.count, to_compile)

    @cached_property
    def rigid(self) -> Collection[int]:
        """The axes along which micro-batches are cut and joined."""
        if self._loop.count == 1:
            return ()
        shapes, body = self.shapes(range(len(self.sizes))), self._loop.body
        cut = (
            shapes[: len(body.arguments.inputs)],
            shapes[len(self.inputs) :][: len(body.results.outputs)],
        )
        return {shape[0] for shapes in cut for shape in shapes}

    def padded(self, sizing: Sizing, *arrays: Any) -> Sequence[Any]:
        loop, body, shapes = self._loop, self._loop.body, self.shapes(bounds(sizing.dims))
        *arrays, bits = map(resized, arrays, shapes)  # type: ignore[assignment]
        real = iter(bits)
        scalars = {slot: _scalar(x, real) for slot, x in body.scalars.items()}
        wanted = grouped_like(body.results, shapes[len(self.inputs) :])

        def step(given: Arguments) -> Results:
            results = body(given, scalars, sizing.members)
            pieces = zip(results.outputs, wanted.outputs)
            outputs = [resized(x, (s[0] // loop.count, *s[1:])) if x.ndim else x for x, s in pieces]
            return grouped_like(results, [*outputs, *map(resized, results.carried, wanted.carried)])

        return flat(loop(self._arguments(arrays), step))


def _scalar(number: Number, bits: Any) -> Any:
    if type(number) is complex:
        return np.asarray(number)
    own = next(bits)
    return (
        lax.bitcast_convert_type(own, np.float64)
        if type(number) is float
        else own.astype(type(number))
    )
