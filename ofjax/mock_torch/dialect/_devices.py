"""From a device to the module of its kind."""

from types import ModuleType

from ofjax import cuda
from ofjax.core.device import Device, DeviceLike
from ofjax.mock_torch.modules import module_named


def get_device_module(device: DeviceLike | None = None) -> ModuleType:
    """`torch.cpu`, `torch.cuda` or the like. By default, the accelerator's, if there is one."""
    kind = ("cuda" if cuda.is_available() else "cpu") if device is None else Device(device).type
    if (module := module_named(f"torch.{kind}")) is None:
        raise RuntimeError(f"there is no module torch.{kind} for the device {device!r}")
    return module
