"""Storages as users see them: all the elements that a tensor shares with its views."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from ofjax.core import dtype as dtypes
from ofjax.core.device import Device, DeviceLike
from ofjax.core.dtype import DType
from ofjax.core.tensor.base import alias
from ofjax.functions.creation import as_tensor, from_numpy, frombuffer, zeros
from ofjax.functions.gradients import requires_grad_
from ofjax.functions.memory import data_ptr

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


class StorageInfo:
    """A storage counted in elements, as `Tensor.storage()` gives it."""

    def __init__(self, whole: Tensor) -> None:
        self._whole = whole

    @property
    def device(self) -> Device:
        """Where the elements live."""
        return self._whole.device

    def element_size(self) -> int:
        """The bytes in one element."""
        return self._whole.element_size()

    def nbytes(self) -> int:
        """The bytes in all the elements."""
        return self._whole.nbytes

    def size(self) -> int:
        """The number of elements."""
        return self.nbytes() // self.element_size()

    def data_ptr(self) -> int:
        """The `data_ptr` of the first element."""
        return data_ptr(self._whole)

    def untyped(self) -> UntypedStorage:
        """The same storage, counted in bytes."""
        return self if isinstance(self, UntypedStorage) else UntypedStorage(self._whole)

    __len__ = size


class UntypedStorage(StorageInfo):
    """A storage counted in bytes: that of a tensor, a file, or so many zeros.

    >>> flow.tensor([1, 256], dtype=flow.int16).untyped_storage()[1:].tolist()
    [0, 0, 1]
    """

    _is_private_file = False

    def __init__(self, source: int | Tensor = 0) -> None:
        super().__init__(zeros(source, dtype=dtypes.uint8) if isinstance(source, int) else source)

    @staticmethod
    def from_file(
        filename: str | os.PathLike, shared: bool = False, nbytes: int = 0
    ) -> UntypedStorage:
        """A file's first bytes, read on demand. If `shared`, writes reach the file."""
        if nbytes > (size := os.path.getsize(filename)):
            raise RuntimeError(f"{filename} has {size} bytes, and not {nbytes}")
        if not nbytes:
            return UntypedStorage()
        mapped = np.memmap(filename, np.uint8, "r+" if shared else "c", shape=nbytes)
        result = UntypedStorage(from_numpy(mapped))
        result._is_private_file = not shared
        return result

    def element_size(self) -> int:
        """1."""
        return 1

    def _as(self, dtype: DType) -> Tensor:
        flat = self._whole.reshape(-1)
        if flat.dtype is not dtype:
            return flat.view(dtype)
        # Each op would copy mapped memory again, so a tensor gets its own copy once.
        return flat.clone() if self._is_private_file else flat

    def __getitem__(self, key: int | slice) -> Any:
        part = (self._whole if self._is_private_file else self._as(dtypes.uint8))[key]
        if isinstance(key, int):
            return part.item()
        result = UntypedStorage(part)
        result._is_private_file = self._is_private_file
        return result

    def tolist(self) -> list[int]:
        """The bytes, as numbers."""
        return self._as(dtypes.uint8).tolist()


def storage(input: Tensor) -> StorageInfo:
    """A description of the elements that the tensor shares with its views."""
    return StorageInfo(alias(input._storage))


def untyped_storage(input: Tensor) -> UntypedStorage:
    """`storage`, counted in bytes."""
    return UntypedStorage(alias(input._storage))


def asarray(
    obj: Any,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """`as_tensor`, which also reads the bytes of a buffer or a storage as `dtype`.

    With `copy` the result shares no memory with `obj`. With `copy=False` it must.

    >>> flow.asarray(bytearray([1, 0, 2, 0]), dtype=flow.int16).tolist()
    [1, 2]
    """
    if isinstance(obj, UntypedStorage):
        obj = obj._as(dtype or dtypes.get_default_dtype())
    elif isinstance(obj, bytes | bytearray | memoryview):
        obj = frombuffer(obj, dtype or dtypes.get_default_dtype())
    elif isinstance(obj, np.ndarray | np.generic):
        obj = as_tensor(np.asarray(obj))
    result = as_tensor(obj, dtype, device)
    if copy is False and result is not obj:
        raise ValueError(f"a {type(obj).__name__} cannot become a {result._spec} without a copy")
    result = result.clone() if copy and result is obj else result
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return requires_grad_(result.detach(), requires_grad)
