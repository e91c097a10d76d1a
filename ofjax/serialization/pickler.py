"""Writes the pickle that OneFlow reads.

This is the pure-Python pickler, as the other cannot name a class by where OneFlow has it.
"""

import copyreg
import pickle
import struct
from collections.abc import Callable
from types import FunctionType
from typing import IO, Any, ClassVar, NamedTuple

import numpy as np

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.device import Device
from ofjax.core.dispatch.dispatcher import read
from ofjax.serialization.checksum import Summed
from ofjax.serialization.format import CHUNK_BYTES, MARKER, TYPE_CODES, VERSION
from ofjax.serialization.public_names import public_name
from ofjax.serialization.signature import Digests, sign
from ofjax.serialization.streams import write_all

_NEW = copyreg.__newobj__  # type: ignore[attr-defined]
# NumPy alone could not read these, so they are stored as float32, as OneFlow does for bfloat16.
_WIDENED = (dtypes.bfloat16, dtypes.float8_e4m3fn, dtypes.float8_e5m2)


class _Elements(NamedTuple):
    """Pickles as the NumPy array of a tensor's elements."""

    tensor: Tensor


class _Bytes(NamedTuple):
    """Pickles as the bytes of a tensor, without a copy that the memo would keep alive."""

    tensor: Tensor
    dtype: np.dtype


def require_whole(tensor: Tensor) -> None:
    """Refuse a tensor that one rank cannot read alone."""
    if tensor._place != tensor._place.whole:
        raise ValueError(
            f"a tensor of sbp {tensor.sbp} is on several ranks: call save on every rank, with "
            "the global_dst_rank that is to write, or with sharded=True"
        )


def inline(tensor: Tensor) -> dict[str, Any]:
    """The state of a tensor that lies inside the pickle. The reader wants the dtype first."""
    require_whole(tensor)
    return {"dtype": tensor.dtype, "data": _Elements(tensor), "device": "cpu"}


def raw_bytes(array: np.ndarray) -> memoryview:
    """An array's elements in row-major order."""
    return np.ravel(array).view(np.uint8).data


class PlainPickler(pickle._Pickler):
    """The pure-Python pickler, as it is before any library has extended it."""

    # Importing dill adds to the standard table, and its way with a class passes `save_global` by.
    dispatch: ClassVar = {
        kind: save for kind, save in pickle._Pickler.dispatch.items() if save.__module__ == "pickle"
    } | {
        dict: pickle._Pickler.save_dict,  # type: ignore[attr-defined]
        type: pickle._Pickler.save_type,  # type: ignore[attr-defined]
        FunctionType: pickle._Pickler.save_global,  # type: ignore[attr-defined]
    }


class Pickler(PlainPickler):
    """`store` gives the state that says where a tensor's elements are."""

    def __init__(self, file: IO[bytes], store: Callable[[Tensor], dict[str, Any]]) -> None:
        self._file, self._digests = file, Digests()
        self._summed = Summed(file, self._digests.add)
        super().__init__(self._summed, protocol=4)
        self._store = store
        self._stored: dict[tuple, dict[str, Any]] = {}

    def dump(self, obj: Any) -> None:
        super().dump({"protocol_version": VERSION, MARKER: None, "data": obj})
        self._summed.seal()
        write_all(self._file, sign(self._digests))

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Tensor):
            return _NEW, (type(obj),), self._state_of(obj)
        if isinstance(obj, dtypes.DType):
            return _NEW, (dtypes.DType,), TYPE_CODES[obj][1]
        if isinstance(obj, Device):
            return Device, (str(obj),)
        if isinstance(obj, FunctionType) and (name := public_name(obj)):
            return name[1]  # A name makes the pickler call `save_global`.
        if isinstance(obj, _Elements):
            rebuild, arguments = np.empty(0).__reduce__()[:2]  # type: ignore[str-unpack]
            tensor = obj.tensor
            dtype = (dtypes.float32 if tensor.dtype in _WIDENED else tensor.dtype).numpy
            return rebuild, arguments, (1, tensor._shape, dtype, False, _Bytes(tensor, dtype))
        return NotImplemented

    def _state_of(self, tensor: Tensor) -> dict[str, Any]:
        key = tensor._storage, tensor._view and tensor._view._replace(taken=None)
        if key not in self._stored:
            self._stored[key] = self._store(tensor)
        extras = {"requires_grad": tensor.requires_grad, "attributes": tensor._attributes()}
        return self._stored[key] | extras

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if not isinstance(obj, _Bytes):
            return super().save(obj, save_persistent_id)  # type: ignore[misc]
        elements, count = read(obj.tensor).ravel(), CHUNK_BYTES // obj.dtype.itemsize
        header = pickle.BINBYTES8 + struct.pack("<Q", elements.size * obj.dtype.itemsize)
        for start in range(0, elements.size or 1, count):
            chunk = raw_bytes(elements[start : start + count].astype(obj.dtype, copy=False))
            self._write_large_bytes(b"" if start else header, chunk)  # type: ignore[attr-defined]

    def save_global(self, obj: Any, name: str | None = None) -> None:
        if (public := public_name(obj)) is None:
            return super().save_global(obj, name)  # type: ignore[misc]
        for part in public:
            self.save(part)
        self.write(pickle.STACK_GLOBAL)  # type: ignore[attr-defined]
        self.memoize(obj)  # type: ignore[attr-defined]
