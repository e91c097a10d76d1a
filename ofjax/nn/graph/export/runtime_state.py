"""OneFlow's runtime state dict: a Graph's programs as plain data, for `flow.save`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ofjax._tensor import Tensor
from ofjax.core.device import Device, DeviceLike
from ofjax.engine.place import CPU
from ofjax.functions.logic import equal
from ofjax.nn.graph.export.exported import ExportedGraph, Program

VERSION = 1
_VERSION_KEY = "ofjax_runtime_format"


def state_of(parts: Sequence[ExportedGraph], without: Mapping[str, Tensor]) -> dict[str, Any]:
    """The state of all these programs, with their weights but for some names."""
    weights = {name: tensor for part in parts for name, tensor in part.weights.items()}
    return {
        _VERSION_KEY: VERSION,
        "programs": [asdict(program) for part in parts for program in part.programs],
        "states": {name: tensor for name, tensor in weights.items() if name not in without},
        "device": str(next((x._place for x in weights.values() if x._place != CPU), CPU)),
    }


def _require_version(state: Mapping[str, Any]) -> None:
    if (version := state.get(_VERSION_KEY)) != VERSION:
        raise RuntimeError(
            f"this ofjax reads runtime state dicts of format {VERSION}, but got {version}. One "
            "that OneFlow wrote holds a plan for its own runtime, so make it again from the model."
        )


def moved(state: Mapping[str, Any], device: DeviceLike) -> dict[str, Any]:
    """The state, to be loaded on another device."""
    _require_version(state)
    return {**state, "device": str(Device(device))}


def loaded(state: Mapping[str, Any], own: Mapping[str, Tensor]) -> ExportedGraph:
    """The programs. They read a Graph's `own` tensors, where it has them, and so follow writes."""
    _require_version(state)
    programs = [Program(**fields) for fields in state["programs"]]
    saved, weights = state["states"], {}
    for name in dict.fromkeys(name for program in programs for name in program.types[0]):
        if name not in own and name not in saved:
            raise RuntimeError(
                f"neither the Graph nor the runtime state dict has {name!r}. Give the Graph its "
                "modules, or save with runtime_state_dict(with_eager=True)."
            )
        if name in own and name in saved and not equal(own[name].cpu(), saved[name].cpu()):
            raise RuntimeError(
                f"the Graph's {name!r} differs from the one in the runtime state dict. Load the "
                "module's weights first, or load the state into a bare nn.Graph()."
            )
        weights[name] = own[name] if name in own else saved[name].to(state["device"], copy=True)
    return ExportedGraph(programs, weights)
