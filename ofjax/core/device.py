"""Devices, as users name them."""

from __future__ import annotations

import re

from ofjax.core.context import context
from ofjax.engine.cluster import world
from ofjax.engine.place import CPU, META, GlobalLayout, Location, Place
from ofjax.engine.xla import runtime


class Device:
    """Where a tensor lives: the CPU, or one of JAX's GPUs. Naming a device does not need it.

    Without an index, "cuda" is the current GPU. On "meta", tensors have shapes and no elements.

    >>> flow.device("cuda:1")
    device(type='cuda', index=1)
    >>> flow.device("cpu") == flow.device("cpu", 0)
    True
    """

    def __init__(self, type: DeviceLike, index: int | None = None) -> None:
        name = f"cuda:{type}" if isinstance(type, int) else str(type)
        name = name if index is None else f"{name}:{index}"
        match = re.fullmatch(r"(cpu|cuda|meta)(?::(\d+))?", name)
        if match is None:
            raise RuntimeError(f"a device is 'cpu', 'cuda', 'cuda:N' or 'meta', not {name!r}")
        self.type = match[1]
        self.index = int(match[2] or (context.gpu if self.type == "cuda" else 0))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        return f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}, index={self.index})"


# The last two are for ofjax's own use, to make a tensor where another one is.
DeviceLike = Device | str | int | Place | GlobalLayout


def place_of(device: DeviceLike | None, default: Location = CPU) -> Location:
    """Read a `device=` argument, and make sure that the device exists."""
    if device is None:
        return default
    if isinstance(device, Place | GlobalLayout):
        return device
    named = device if isinstance(device, Device) else Device(device)
    if named.type != "cuda":
        return CPU if named.type == "cpu" else META
    count = runtime.device_count(named.type)
    if count == 0:
        raise RuntimeError(f"{named} is not available: {runtime.why_no_accelerator()}")
    if world.WORLD_SIZE > 1:
        own = runtime.own_place(named.type)
        if named.index not in (0, own.number):
            raise RuntimeError(f"rank {world.RANK} has only its own GPU, {own}, and not {named}")
        return own
    if named.index >= count:
        raise RuntimeError(f"{named} does not exist: JAX sees {count} GPU(s)")
    return Place(named.type, named.index)


def gpu_of(device: DeviceLike | None) -> Place:
    """Read an argument that names a GPU. None is the current one."""
    place = place_of("cuda" if device is None else device)
    if not isinstance(place, Place) or place.kind != "cuda":
        raise ValueError(f"expected a cuda device, but got {device!r}")
    return place
