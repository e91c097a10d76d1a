"""Runs exported programs on tensors."""

from __future__ import annotations

import builtins
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax

from ofjax._tensor import Tensor
from ofjax.core.device import DeviceLike
from ofjax.core.dispatch.dispatcher import value_of
from ofjax.core.dispatch.queueing import record
from ofjax.core.spmd.resharding import in_logical_order
from ofjax.core.tensor.base import wrap
from ofjax.engine.kernel import Identity, Kernel, TracedKernel, digest
from ofjax.engine.lru import LruCache
from ofjax.engine.place import CPU, Place
from ofjax.engine.value import Spec, Value
from ofjax.nn.graph.export.nests import filled, outlined_call


@dataclass
class Program:
    """A serialized `jax.export.Exported`, from weights and inputs to outputs and a fault.

    Attributes:
        inputs, outputs: The outlines of a call and of its results.
        errors: For each check that the fault may name, a class of exception and its message.
        ranges: For each open axis: its input, its axis, and its least size, its most and its step.
    """

    code: bytes
    inputs: Any
    outputs: Any
    errors: Sequence[Sequence[str]]
    ranges: Sequence[Sequence[int]]

    @cached_property
    def exported(self) -> Any:
        return jax.export.deserialize(bytearray(self.code))

    @cached_property
    def key(self) -> int:
        return digest(self.code)

    @cached_property
    def types(self) -> tuple[dict[str, Any], list[Any]]:
        """Those of the weights, by name, and those of the inputs."""
        (weights, *inputs), _ = self.exported.in_tree.unflatten(self.exported.in_avals)
        return weights, inputs


class MismatchError(RuntimeError):
    """No exported program takes these arguments."""


class ExportedGraph:
    """A Graph's inference without its code, as `flow.load` gives it. Call it as the Graph.

    Attributes:
        weights: The tensors that it reads, by name.
    """

    def __init__(self, programs: Sequence[Program], weights: Mapping[str, Tensor]) -> None:
        self.programs, self.weights = programs, dict(weights)
        self._kernels: LruCache[tuple, Kernel] = LruCache(256)

    def to(self, device: DeviceLike) -> ExportedGraph:
        """The same programs, with their weights on another device."""
        return ExportedGraph(self.programs, {k: x.to(device) for k, x in self.weights.items()})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The results, nested as `build` returned them, and off the tape."""
        outline, inputs = outlined_call(args, kwargs)
        values = list(map(value_of, inputs))
        for program in self.programs:
            if json.dumps(program.inputs) == json.dumps(outline):
                try:
                    return filled(program.outputs, list(map(wrap, self.results(program, values))))
                except MismatchError:
                    if len(self.programs) == 1:
                        raise
        takes = " or ".join(_shown(each.inputs, each.types[1]) for each in self.programs)
        given = _shown(outline, [value.spec for value in values])
        raise MismatchError(f"the exported Graph takes {takes}, but got {given}")

    def results(self, program: Program, inputs: Sequence[Value]) -> list[Value]:
        """Run one of the programs."""
        weights = [value_of(self.weights[name]) for name in program.types[0]]
        operands = list(map(in_logical_order, [*weights, *inputs]))
        specs = [operand.spec for operand in operands]
        if (kernel := self._kernels.get(key := (program.key, *specs))) is None:
            self._kernels.put(key, kernel := _kernel(program, specs))
        *results, fault = record(kernel, operands)
        number, culprit = fault.to_numpy().tolist() if program.errors else (-1, 0)
        if number >= 0:
            name, message = program.errors[number]
            kind = getattr(builtins, name) if name in _ERRORS else RuntimeError
            raise kind(message.replace("{}", str(culprit)))
        return results


_ERRORS = ("IndexError", "ValueError", "ZeroDivisionError")


def _shown(outline: Any, types: Sequence[Any]) -> str:
    args, kwargs = filled(outline, [f"{each.dtype}{list(each.shape)}" for each in types])
    return f"({', '.join([*map(str, args), *[f'{k}={x}' for k, x in kwargs.items()]])})"


def _kernel(program: Program, specs: Sequence[Spec]) -> Kernel:
    names = list(program.types[0])
    places = {spec.place for spec in specs} - {CPU}
    if len(places) > 1 or not isinstance(place := next(iter(places), CPU), Place):
        raise RuntimeError(
            f"an exported Graph runs on one device, but got {list(map(str, places))}"
        )

    def call(*arrays: jax.Array) -> list[jax.Array]:
        outputs, fault = program.exported.call(dict(zip(names, arrays)), *arrays[len(names) :])
        return [*outputs, fault]

    try:
        kernel = TracedKernel(
            "exported", Identity(program.key), call, specs, place, lambda *_: None
        )
        # The program asserts these too, but only once it is compiled, and not on the user's line.
        for position, axis, least, most, step in program.ranges:
            if specs[len(names) + position].shape[axis] not in range(least, most + 1, step):
                raise ValueError(f"Axis {axis} goes from {least} to {most}, in steps of {step}.")
        return kernel
    except ValueError as error:
        takes, given = (_shown(program.inputs, x) for x in (program.types[1], specs[len(names) :]))
        cause = str(error).partition("\n")[0].partition(" Please see")[0]
        raise MismatchError(f"the exported Graph takes {takes}, but got {given}. {cause}") from None
