"""Devices, as users name them."""

from __future__ import annotations

import re

from ofjax.core.context import context
from ofjax.core.dialect import varies
from ofjax.engine.cluster import world
from ofjax.engine.place import CPU, META, GlobalLayout, Location, Place
from ofjax.engine.xla import runtime

# Libraries name these other kinds while they look for an accelerator. No tensor can be on one.
_NAME = re.compile(r"(cpu|cuda|meta|mps|xpu|xla|hpu|mtia)(?::(\d+))?")


class Device:
    """Where a tensor lives: the CPU, or one of JAX's GPUs. Naming a device does not need it.

    Without an index, "cuda" is the current GPU. On "meta", tensors have shapes and no elements.
    As a `with` block, a device is the default one for new tensors.

    >>> flow.device("cuda:1")
    device(type='cuda', index=1)
    >>> flow.device("cpu") == flow.device("cpu", 0)
    True
    """

    _is_numbered = True  # Whether the name had an index.

    def __init__(self, type: DeviceLike, index: int | None = None) -> None:
        name = f"cuda:{type}" if isinstance(type, int) else str(type)
        name = name if index is None else f"{name}:{index}"
        if (match := _NAME.fullmatch(name)) is None:
            raise RuntimeError(f"a device is 'cpu', 'cuda', 'cuda:N' or 'meta', not {name!r}")
        self.type = match[1]
        vars(self)["index"] = int(match[2] or (context.gpu if self.type == "cuda" else 0))
        self._is_numbered = getattr(type, "_is_numbered", match[2] is not None)

    @property
    @varies
    def index(self) -> int:
        """The device's number among those of its type."""
        return vars(self)["index"]  # Pickles have it under this name.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and (self.type, self.index) == (other.type, other.index)

    def __hash__(self) -> int:
        return hash((self.type, self.index))

    @varies
    def __str__(self) -> str:
        return f"{self.type}:{self.index}"

    @varies
    def __repr__(self) -> str:
        return f"device(type={self.type!r}, index={self.index})"

    def __enter__(self) -> Device:
        context.default_devices.append(place_of(self))
        return self

    def __exit__(self, *exception: object) -> None:
        context.default_devices.pop()


# The last two are for ofjax's own use, to make a tensor where another one is.
DeviceLike = Device | str | int | Place | GlobalLayout


def place_of(device: DeviceLike | None, default: Location = CPU) -> Location:
    """Read a `device=` argument, and make sure that the device exists."""
    if device is None:
        return default
    if isinstance(device, Place | GlobalLayout):
        return device
    named = device if isinstance(device, Device) else Device(device)
    if named.type not in ("cpu", "cuda", "meta"):
        raise RuntimeError(f"a tensor can be on 'cpu', 'cuda' or 'meta', but not on {named.type!r}")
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


def get_default_device() -> Device:
    """Where this thread makes a tensor whose device is not named.

    >>> with flow.device("meta"):
    ...     flow.get_default_device().type, nn.Linear(2, 2).weight.is_meta
    ('meta', True)
    """
    return Device(*context.default_devices[-1])


def set_default_device(device: DeviceLike | None) -> None:
    """Choose `get_default_device`, outside any `with` block of a device. None is the CPU."""
    context.default_devices[0] = place_of(device)
