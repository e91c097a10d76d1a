"""Makes a program from a Graph, through `jax.export`."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ofjax._tensor import Tensor
from ofjax.core.context import context
from ofjax.core.spmd.resharding import in_logical_order, value_at
from ofjax.core.tensor.base import wrap
from ofjax.core.tensor.storage import Storage
from ofjax.core.trees import Frame
from ofjax.engine.value import Spec, Zeros
from ofjax.engine.xla.rounding import as_written
from ofjax.nn.graph.export.exported import ExportedGraph, Program
from ofjax.nn.graph.export.nests import outlined_call
from ofjax.nn.graph.export.open_sizes import Dim, OpenSizes, probes
from ofjax.nn.graph.export.recording import Recorded
from ofjax.nn.graph.step import Step
from ofjax_ops import checks
from ofjax_ops.target import HOST, Target

DynamicShapes = Sequence[Mapping[int, Dim] | None]
Recorder = Callable[[Frame, Sequence[Tensor]], Step]

# A GPU of no particular kind, and so without cuDNN's attention or Pallas.
_TARGETS = {"cpu": HOST, "cuda": Target("gpu")}
_CHEAP = 2**12  # A product of open sizes at which the model may be run more than once.
_A_CULPRIT = 1234567891


def export(
    record: Recorder,
    step: Step,
    names: Mapping[Storage, str],
    dynamic_shapes: DynamicShapes | None = None,
    prefix: str = "constant_",
) -> ExportedGraph:
    """The program for the signature of `step`. What it reads has `names`, or else the `prefix`."""
    given = [wrap(Zeros(spec)) for spec in step.specs]
    outline, inputs = outlined_call(*step.arguments.filled(given))
    order = [list(map(id, given)).index(id(tensor)) for tensor in inputs]
    axes = _open_axes(dynamic_shapes, inputs)
    dims = list({dim.name: dim for each in axes for dim in each.values()}.values())

    def shapes_at(sizes: Mapping[str, Any]) -> list[tuple]:
        return [
            tuple(sizes[each[axis].name] if axis in each else n for axis, n in enumerate(x._shape))
            for x, each in zip(inputs, axes)
        ]

    def recorded_at(sizes: dict[str, int]) -> Recorded:
        if shapes_at(sizes) == [x._shape for x in inputs] and not step.staged.is_stale():
            return Recorded(step, order)  # Attributes may have changed since the user tried it.
        tensors = list(given)
        for position, shape in zip(order, shapes_at(sizes)):
            spec = step.specs[position]
            tensors[position] = wrap(Zeros(Spec(shape, spec.dtype, spec.place)))
        outer, context.autocast = context.autocast, step.autocast
        try:
            return Recorded(record(step.arguments, tensors), order)
        except Exception as error:
            error.add_note(f"The Graph was being recorded for export, at the sizes {sizes}.")
            raise
        finally:
            context.autocast = outer

    # An op is left out at a size where it would change nothing, so the ends of a range may differ
    # from the rest. The commonest structure is exported, and has to give the others' results.
    by_structure: dict[int, list[tuple[dict[str, int], Recorded]]] = defaultdict(list)
    example = {
        dim.name: x._shape[axis] for x, each in zip(inputs, axes) for axis, dim in each.items()
    }
    for sizes in probes(dims, example):
        recorded = recorded_at(sizes)
        by_structure[recorded.structure].append((sizes, recorded))
    usual, *others = sorted(by_structure.values(), key=len, reverse=True)
    _require_enough(dims, [sizes for sizes, _ in usual])
    model, symbols = usual[0][1], _symbols(dims)
    known = {tuple(sizes[name] for sizes, _ in usual): size for name, size in symbols.items()}
    weights = {
        names.get(storage, f"{prefix}{number}"): wrap(in_logical_order(value))  # type: ignore[arg-type]
        for number, (storage, value) in enumerate(model.weights.values())
    }

    def on(target: Target, *arrays: jax.Array) -> list[jax.Array]:
        sizes = OpenSizes([each for _, each in usual], known) if dims else None
        return model.staged(arrays[: len(weights)], arrays[len(weights) :], target, sizes)

    types = [jax.ShapeDtypeStruct(s, x.dtype.numpy) for s, x in zip(shapes_at(symbols), inputs)]
    code = _serialized(on, len(model.results), weights, types)
    errors = [factory(_A_CULPRIT) for factory in model.error_factories]
    messages = [(type(e).__name__, str(e).replace(str(_A_CULPRIT), "{}")) for e in errors]
    ranges = [
        (position, axis, dim.sizes[0], dim.sizes[-1], dim.step)
        for position, each in enumerate(axes)
        for axis, dim in each.items()
    ]
    exported = ExportedGraph([Program(code, outline, model.outputs, messages, ranges)], weights)
    for group in others:
        group.sort(key=lambda pair: math.prod(pair[0].values()))
        cheap = [pair for pair in group[1:] if math.prod(pair[0].values()) <= _CHEAP]
        for sizes, recorded in [group[0], *cheap[-2:]]:
            _require_same_results(exported, recorded, sizes, usual[0][0])
    return exported


def _open_axes(dynamic_shapes: DynamicShapes | None, inputs: list[Tensor]) -> list[dict[int, Dim]]:
    if dynamic_shapes is None:
        return [{} for _ in inputs]
    if not isinstance(dynamic_shapes, list | tuple) or len(dynamic_shapes) != len(inputs):
        raise ValueError(
            f"dynamic_shapes must list a dict or None for each of the Graph's {len(inputs)} input "
            f"tensors, but got {dynamic_shapes!r}"
        )
    found: dict[str, Dim] = {}
    for axes, tensor in zip(dynamic_shapes, inputs):
        for axis, dim in (axes or {}).items():
            if not isinstance(dim, Dim) or axis not in range(-tensor.ndim, tensor.ndim):
                raise ValueError(
                    f"dynamic_shapes maps axes to Dims, but has {axis!r}: {dim!r} for an input of "
                    f"shape {tensor._shape}"
                )
            if found.setdefault(dim.name, dim) != dim:
                raise ValueError(f"{found[dim.name]} and {dim} have one name")
    return [
        {axis % x.ndim: dim for axis, dim in (axes or {}).items()}
        for axes, x in zip(dynamic_shapes, inputs)
    ]


def _require_enough(dims: Sequence[Dim], samples: Sequence[Mapping[str, int]]) -> None:
    for dim in dims:
        if len({sizes[dim.name] for sizes in samples}) < np.clip(len(dim.sizes) - 2, 2, 4):
            raise RuntimeError(
                f"{dim.name} cannot be left open: as it changes, build runs other ops, returns "
                "other numbers, or makes tensors from other data. Compute those from flow.arange."
            )


def _symbols(dims: Sequence[Dim]) -> dict[str, Any]:
    units = {dim.name: dim.name if dim.step == 1 else f"{dim.name}_by_{dim.step}" for dim in dims}
    limits = [f"{units[dim.name]} >= {dim.sizes[0] // dim.step}" for dim in dims]
    limits += [f"{units[dim.name]} <= {dim.sizes[-1] // dim.step}" for dim in dims]
    symbols = jax.export.symbolic_shape(", ".join(units.values()), constraints=limits)
    return {dim.name: dim.step * symbol for dim, symbol in zip(dims, symbols)}


def _serialized(
    on: Callable[..., list[jax.Array]], count: int, weights: Mapping[str, Tensor], types: list[Any]
) -> bytes:
    """`on(target, *weights, *inputs)` gives `count` results, and then perhaps a fault."""

    def forward(named: Mapping[str, jax.Array], *inputs: jax.Array) -> tuple[list, jax.Array]:
        forms = {
            platform: as_written(lambda *x, target=target: on(target, *x), [target.platform])
            for platform, target in _TARGETS.items()
        }
        results = jax.lax.platform_dependent(*map(named.__getitem__, weights), *inputs, **forms)
        outputs, fault = results[:count], jnp.asarray(checks.NO_FAULT)
        if len(results) > count:
            fault = results[count]
            outputs = checks.spoiled(outputs, fault)
        return outputs, jnp.clip(fault, -(2**31), 2**31 - 1).astype(np.int32)

    named = {name: jax.ShapeDtypeStruct(x._shape, x.dtype.numpy) for name, x in weights.items()}
    exported = jax.export.export(jax.jit(forward), platforms=list(_TARGETS))(named, *types)
    return bytes(exported.serialize())


def _require_same_results(
    exported: ExportedGraph, recorded: Recorded, sizes: dict[str, int], usual: dict[str, int]
) -> None:
    random, values = np.random.default_rng(0), []
    for _, spec in recorded.inputs:
        # Any table has the ids 0 and 1, and any mask those values.
        numbers = random.uniform(0.1, 1.9, spec.shape) - (spec.dtype.kind == "b")
        values.append(value_at(numbers.clip(0).astype(spec.dtype), spec.place))
    wanted = recorded.run(values)
    found = [result.to_numpy() for result in exported.results(exported.programs[0], values)]
    if len(found) != len(wanted) or not all(map(_is_close, found, wanted)):
        raise RuntimeError(
            f"build computes something else at the sizes {sizes} than at {usual}, so one program "
            "cannot serve both. Narrow the range of the open sizes."
        )


def _is_close(found: np.ndarray, wanted: np.ndarray) -> bool:
    if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
        return False
    tolerance = 1e-3 if wanted.itemsize > 2 else 5e-2
    found, wanted = found.astype(np.complex128), wanted.astype(np.complex128)
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    return np.allclose(found, wanted, tolerance, tolerance * scale, equal_nan=True)
