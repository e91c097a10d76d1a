"""Tensors to and from other libraries, by DLPack. On the CPU they share memory."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ofjax.core import dtype as dtypes
from ofjax.core.tensor_base import (
    require_tensors,
)
from ofjax.functions.creation import from_numpy

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


class _Exporter:
    """Gives a bare capsule the protocol that NumPy asks for."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self._capsule


def from_dlpack(obj: Any) -> Tensor:
    """A tensor on the memory of another library's CPU array, or of a DLPack capsule."""
    return from_numpy(np.from_dlpack(obj if hasattr(obj, "__dlpack__") else _Exporter(obj)))


def to_dlpack(tensor: Tensor, **options: Any) -> Any:
    """A DLPack capsule on the memory of a CPU tensor."""
    require_tensors(tensor)
    if tensor.is_cuda or tensor.dtype is dtypes.bfloat16:
        raise BufferError(f"a {tensor.dtype} tensor on {tensor.device} cannot share its memory")
    return tensor.numpy().__dlpack__(**options)


def dlpack_device(tensor: Tensor) -> tuple[int, int]:
    """DLPack's code for the kind of device, and the device's number."""
    return 2 if tensor.is_cuda else 1, tensor._place.number
