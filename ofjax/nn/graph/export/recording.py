"""One recording of `build`, as a pure function that can be staged at other sizes."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from ofjax._tensor import Tensor
from ofjax.core.dispatch.queueing import record_again
from ofjax.core.spmd.resharding import in_logical_order, value_at
from ofjax.core.staging.staged_function import Var
from ofjax.core.tensor.storage import Storage
from ofjax.engine.kernel import Kernel, PointwiseKernel, digest
from ofjax.engine.trace import Trace
from ofjax.engine.tracing.jitting import jit_named
from ofjax.engine.value import Value, rearrange
from ofjax.nn.graph.export.nests import outlined
from ofjax.nn.graph.step import Step
from ofjax_ops.target import Target

if TYPE_CHECKING:
    from ofjax.nn.graph.export.open_sizes import OpenSizes


class Recorded:
    """A step, cut down to what its results need.

    Attributes:
        inputs: The step's, at the positions `order`.
        weights: All else that it reads, with the storage of each that is not made by `build`.
        ramps: The start, the step and the length of each constant that `arange` could have made.
        outputs: The outline of its results.
        structure: Equal for recordings that differ only in their sizes and their Python numbers.
    """

    def __init__(self, step: Step, order: Sequence[int]) -> None:
        body, stored, constants = step.staged.parts()
        takes, gives = body.arguments, body.results
        self.results = list(gives.outputs[len(gives.outputs) - len(step.outputs) :])
        self.fault = list(gives.fault)
        wanted = [var.slot for var in (*self.results, *self.fault)]
        self.trace = Trace.pruned(body.trace.entries, wanted)
        read = {*self.trace.inputs, *wanted}
        if any(var.slot in read for var in takes.feeds):
            raise RuntimeError(
                "a Graph that draws random numbers cannot be exported. For dropout, call eval() on "
                "the model before the Graph's first call."
            )
        if any(var.slot in read for var in takes.state):
            raise RuntimeError(
                "a Graph whose results depend on a tensor that it also writes to cannot be "
                "exported. Pass that tensor in, and return its new value."
            )
        self.inputs = [takes.inputs[position] for position in order]
        sources: list[tuple[Storage | None, Value]] = [(each, each.load()) for each in stored]
        sources += [(None, value) for value in constants]
        self.weights = {var: each for var, each in zip(takes.fixed, sources) if var.slot in read}
        ramps = {var: _as_ramp(x) for var, (storage, x) in self.weights.items() if not storage}
        self.ramps = {var: ramp for var, ramp in ramps.items() if ramp}
        self.weights = {var: each for var, each in self.weights.items() if var not in self.ramps}
        self.scalars = {slot: number for slot, number in body.scalars.items() if slot in read}
        self.error_factories = step.staged.error_factories
        results = [Tensor() for _ in self.results]
        tensors: list[Tensor] = []
        self.outputs = outlined(step.results.filled(results), tensors)
        positions = {id(result): position for position, result in enumerate(results)}
        self.results = [self.results[positions[id(tensor)]] for tensor in tensors]
        self.structure = self._structure()

    def _structure(self) -> int:
        calls = [
            (_kind_of(kernel), [(len(s.shape), s.dtype, s.order) for s in kernel.inputs], sources)
            for kernel, sources, _ in self.trace.entries
        ]
        weights = [
            (value.spec, id(storage) if storage else value.to_numpy().tobytes())
            for storage, value in self.weights.values()
        ]
        ramps = [(var.slot, var.spec.dtype) for var in self.ramps]
        return digest(calls, weights, ramps, self.trace.outputs, self.outputs)

    def run(self, inputs: Sequence[Value]) -> list[np.ndarray]:
        """The results, op by op."""
        slots: dict[int, Any] = {var.slot: value for var, value in zip(self.inputs, inputs)}
        for var, (storage, value) in self.weights.items():
            slots[var.slot] = in_logical_order(value) if storage else value
        for var, ramp in self.ramps.items():
            slots[var.slot] = value_at(_ramp(np, ramp, var.spec.dtype), var.spec.place)
        record_again(self.trace, slots := slots | self.scalars)
        return [slots[var.slot].to_numpy() for var in self.results]

    def staged(
        self,
        weights: Sequence[jax.Array],
        inputs: Sequence[jax.Array],
        target: Target,
        sizes: OpenSizes | None,
    ) -> list[jax.Array]:
        """Add the results, and then any fault, to the program that is being traced."""
        slots: dict[int, Any] = {}
        for var, array in zip([*self.weights, *self.inputs], [*weights, *inputs]):
            slots[var.slot] = rearrange(array, None, var.spec.order)

        def make_ramps(needed: Container[int]) -> None:
            """As late as possible, as a length may be that of some result along the way."""
            for number, (var, ramp) in enumerate(self.ramps.items()):
                if var.slot in needed and var.slot not in slots:
                    numbers = sizes.ramp(number) if sizes else ramp
                    slots[var.slot] = _ramp(jnp, numbers, var.spec.dtype)

        for position, (kernel, sources, targets) in enumerate(self.trace.entries):
            if sizes:
                sizes.meet(position, slots)
            make_ramps(sources)
            for slot in self.scalars.keys() & sources:
                number = self.scalars[slot]
                slots[slot] = sizes.number(slot, kernel.name) if sizes else np.asarray(number)
            static = sizes.static_sizes(position) if sizes else None
            slots.update(zip(targets, _staged(kernel, target, static, [slots[s] for s in sources])))
        make_ramps(self.trace.outputs)
        return [_logical(slots, var) for var in (*self.results, *self.fault)]


def _ramp(library: Any, numbers: Sequence[Any], dtype: np.dtype) -> Any:
    (start, step), length = [library.asarray(each, np.int64) for each in numbers[:2]], numbers[2]
    return (start + step * library.arange(length, dtype=np.int64)).astype(dtype)


def _as_ramp(constant: Value) -> tuple[int, int, int] | None:
    array = constant.to_numpy()
    if array.ndim != 1 or len(array) < 2 or array.dtype.kind in "bc":
        return None
    if not all(abs(float(each)) < 2**53 for each in array[:2]):
        return None
    ramp = int(array[0]), int(array[1]) - int(array[0]), len(array)
    with np.errstate(all="ignore"):
        return ramp if _ramp(np, ramp, array.dtype).tobytes() == array.tobytes() else None


def _logical(slots: Mapping[int, Any], var: Var) -> jax.Array:
    return rearrange(slots[var.slot], var.spec.order, None)


def _kind_of(kernel: Kernel) -> object:
    return kernel.key if kernel.origin is None else kernel.origin.identity.structure


def _staged(
    kernel: Kernel, target: Target, sizes: Sequence[Any] | None, arrays: list[Any]
) -> Sequence[jax.Array]:
    """Trace the op itself anew, as its kernel is for one device and for exact sizes."""
    if kernel.origin is None or isinstance(kernel, PointwiseKernel):
        return kernel.staged(*arrays)
    call = kernel.origin.on(target)
    if sizes is not None:
        remaining = iter(sizes)
        call = call.with_sizes(lambda size: next(remaining) if size > 1 else size)
    orders = [spec.order for spec in kernel.inputs]
    try:
        return jit_named(kernel.name, lambda *x: call.on_physical(x, orders))(*arrays)
    except Exception as error:
        if sizes is None:
            raise
        shapes = [np.shape(array) for array in arrays]
        cause = str(error).partition("\n")[0]
        raise RuntimeError(f"{kernel.name} cannot take the open sizes {shapes}: {cause}") from error
