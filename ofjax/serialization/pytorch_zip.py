"""Reads the archives of `torch.save`, without PyTorch."""

import io
import math
import zipfile
from typing import IO, Any

import numpy as np

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.device import Device
from ofjax.core.size import Size
from ofjax.core.view import View
from ofjax.nn.parameter import Parameter
from ofjax.serialization.format import CHUNK_BYTES
from ofjax.serialization.tensors import MapLocation, as_instance, tensor_of
from ofjax.serialization.unpickler import Unpickler

# A storage's class and a dtype both stand for the dtype.
_DTYPES = {
    name: dtype
    for dtype in dtypes.dtypes()
    for name in (
        dtype.numpy.name,
        dtype.tensor_type.removeprefix("oneflow.").replace("Tensor", "Storage"),
    )
}


def _parameter(data: Tensor, requires_grad: bool, hooks: Any, attributes: Any = None) -> Tensor:
    return as_instance(Parameter, data, requires_grad, attributes or {})


def _with_attributes(rebuild: Any, kind: None, arguments: tuple, attributes: dict) -> Tensor:
    tensor = rebuild(*arguments)
    return as_instance(Tensor, tensor, tensor.requires_grad, attributes)


class _Reader(Unpickler):
    def __init__(
        self, archive: zipfile.ZipFile, folder: str, map_location: MapLocation, trusted: bool
    ) -> None:
        super().__init__(io.BytesIO(archive.read(f"{folder}/data.pkl")), trusted)
        self._archive, self._folder, self._map_location = archive, folder, map_location
        self._storages: dict[str, Tensor] = {}

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] != "torch":
            return super().find_class(module, name)
        known = _DTYPES | {
            "_rebuild_tensor_v2": self._tensor,
            "_rebuild_parameter": _parameter,
            "_rebuild_parameter_with_state": _parameter,
            "_rebuild_from_type_v2": _with_attributes,
            "Tensor": None,
            "Size": Size,
            "device": Device,
        }
        if name not in known:
            raise ValueError(f"it holds {module}.{name}, which needs PyTorch; save a state_dict()")
        return known[name]

    def persistent_load(self, description: tuple) -> tuple:
        return description[1:]

    def _tensor(
        self,
        storage: tuple,
        offset: int,
        shape: tuple,
        strides: tuple,
        requires_grad: bool,
        hooks: Any,
        flags: Any = None,
    ) -> Tensor:
        dtype, key, saved_on, count = storage
        is_whole = math.prod(shape) == count and View(shape, strides).is_contiguous and not offset
        if key not in self._storages:
            array = self._read(key, dtype, count).reshape(shape if is_whole else -1)
            self._storages[key] = tensor_of(array, self._map_location, saved_on)
        tensor = self._storages[key]
        if not (is_whole and tensor._shape == shape):
            tensor = tensor.as_strided(shape, strides, offset)
        # PyTorch keeps these two as marks on a view.
        tensor = tensor.conj() if (flags or {}).get("conj") else tensor
        tensor = -tensor if (flags or {}).get("neg") else tensor
        return as_instance(Tensor, tensor, requires_grad, {})

    def _read(self, key: str, dtype: dtypes.DType, count: int) -> np.ndarray:
        entry = self._archive.getinfo(f"{self._folder}/data/{key}")
        if entry.file_size != count * dtype.itemsize:
            raise ValueError(
                f"{entry.filename} has {entry.file_size} bytes for {count} elements of {dtype}"
            )
        data = np.empty(entry.file_size, np.uint8)
        with self._archive.open(entry) as member:
            for start in range(0, len(data), CHUNK_BYTES):
                data[start : start + CHUNK_BYTES] = np.frombuffer(
                    member.read(CHUNK_BYTES), np.uint8
                )
        return data.view(dtype.numpy)


def read_pytorch_zip(file: IO[bytes], map_location: MapLocation, trusted: bool) -> Any:
    """The saved object, with ofjax's tensors in it."""
    with zipfile.ZipFile(file) as archive:
        if any(entry.header_offset < 0 for entry in archive.infolist()):
            raise ValueError("it is a damaged zip archive, from which bytes are missing")
        names = archive.namelist()
        folder = names[0].partition("/")[0]
        if f"{folder}/data.pkl" not in names or f"{folder}/constants.pkl" in names:
            raise ValueError(
                "it is a zip archive that torch.save did not write; is it still to be unpacked?"
            )
        if f"{folder}/byteorder" in names and archive.read(f"{folder}/byteorder") != b"little":
            raise ValueError("it was saved on a big-endian machine")
        return _Reader(archive, folder, map_location, trusted).load()
