"""The accelerator of any kind, which here is "cuda" or none."""

from ofjax.core.device import Device
from ofjax.cuda import (
    current_device,
    device_count as device_count,
    is_available as is_available,
    set_device,
    synchronize as synchronize,
)


def current_accelerator(check_available: bool = False) -> Device | None:
    """The device "cuda", if there is one."""
    return Device("cuda") if is_available() else None


current_device_index, set_device_index = current_device, set_device
