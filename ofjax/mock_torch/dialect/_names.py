"""How PyTorch names dtypes, devices and shapes, and prints a tensor. Libraries parse these."""

from __future__ import annotations

from typing import Any

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.device import Device
from ofjax.core.dialect import in_pytorch
from ofjax.core.dtype import DType
from ofjax.core.size import Size
from ofjax.functions import conversion, printing
from ofjax.nn.parameter import Parameter


@in_pytorch(DType.__repr__)
def _dtype_repr(self: DType) -> str:
    return f"torch.{self.numpy.name}"


@in_pytorch(Size.__repr__)
def _size_repr(self: Size) -> str:
    return f"torch.Size({list(self)})"


@in_pytorch(Device.index)
def _index(self: Device) -> int | None:
    return self.index if self._is_numbered and self.type not in ("cpu", "meta") else None


@in_pytorch(Device.__str__)
def _device_str(self: Device) -> str:
    return self.type if _index(self) is None else str(self)


@in_pytorch(Device.__repr__)
def _device_repr(self: Device) -> str:
    return f"device(type={self.type!r})" if _index(self) is None else repr(self)


@in_pytorch(Tensor.type)
def _type(self: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    if dtype is None:
        return conversion.type_(self).replace("oneflow", "torch")
    return conversion.type_(
        self, dtype.replace("torch", "oneflow") if isinstance(dtype, str) else dtype
    )


@in_pytorch(Tensor.__repr__)
def _tensor_repr(self: Tensor) -> str:
    implied = [dtypes.get_default_dtype()]
    implied += [dtypes.int64, dtypes.bool, dtypes.complex64] if self.numel() else []
    suffixes = [] if self.dtype in implied else [f"dtype={_dtype_repr(self.dtype)}"]
    heading = "Parameter containing:\n" if isinstance(self, Parameter) else ""
    return heading + printing.represent_with(self, suffixes).replace("'meta:0'", "'meta'")


@in_pytorch(Tensor.__format__)
def _tensor_format(self: Tensor, format_spec: str) -> str:
    return format(self, format_spec) if self.ndim == 0 or format_spec else _tensor_repr(self)
