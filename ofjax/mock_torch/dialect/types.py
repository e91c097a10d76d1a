"""Names for annotations."""

from collections.abc import Sequence

from ofjax.core.device import Device as _device, DeviceLike as Device
from ofjax.core.dtype import DType as _dtype
from ofjax.engine.value import Number

__all__ = ["Device", "Number", "_device", "_dtype", "_size"]

_size = Sequence[int]
