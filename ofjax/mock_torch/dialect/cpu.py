"""The CPU, with the functions that an accelerator's module has."""

from ofjax.core.device import DeviceLike
from ofjax.engine import queue


def is_available() -> bool:
    """True."""
    return True


def device_count() -> int:
    """1."""
    return 1


def current_device() -> str:
    """The name of the only one."""
    return "cpu"


def set_device(device: DeviceLike) -> None:
    """A hint without effect, as there is only one."""


def synchronize(device: DeviceLike | None = None) -> None:
    """Run all pending ops, and wait for them."""
    queue.synchronize()
