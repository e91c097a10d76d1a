"""Reads the pickle that all of PyTorch's formats have, without PyTorch."""

import math
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import numpy as np

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.device import Device
from ofjax.core.layout import Layout
from ofjax.core.size import Size
from ofjax.core.tensor.view import View
from ofjax.functions.creation import empty
from ofjax.nn.parameter import Parameter
from ofjax.serialization.format import CHUNK_BYTES
from ofjax.serialization.tensors import MapLocation, as_instance, tensor_of
from ofjax.serialization.unpickler import Pending, Unpickler


def storage_class_of(dtype: dtypes.DType) -> str:
    """The name of PyTorch's class for a storage of this dtype."""
    return dtype.tensor_type.removeprefix("oneflow.").replace("Tensor", "Storage")


# A storage's class and a dtype both stand for the dtype.
DTYPES = {
    name: dtype for dtype in dtypes.dtypes() for name in (dtype.numpy.name, storage_class_of(dtype))
}


class Stored(NamedTuple):
    """One of PyTorch's storages, or in an old file, the part of one that begins at `start`."""

    dtype: dtypes.DType
    key: Any
    saved_on: str
    size: int
    start: int = 0


def read_elements(file: IO[bytes], stored: Stored) -> np.ndarray:
    """A storage's elements, which come next. The caller has checked that they are all there."""
    data = np.empty(stored.size * stored.dtype.itemsize, np.uint8)
    for start in range(0, len(data), CHUNK_BYTES):
        chunk = data[start : start + CHUNK_BYTES]
        chunk[:] = np.frombuffer(file.read(len(chunk)), np.uint8, len(chunk))
    return data.view(stored.dtype.numpy)


def _parameter(data: Tensor, requires_grad: bool, hooks: Any, attributes: Any = None) -> Tensor:
    return as_instance(Parameter, data, requires_grad, attributes or {})


def _with_attributes(rebuild: Any, kind: Any, arguments: tuple, attributes: dict) -> Tensor:
    tensor = rebuild(*arguments)
    kind = kind if isinstance(kind, type) and issubclass(kind, Tensor) else Tensor
    return as_instance(kind, tensor, tensor.requires_grad, attributes)


def _meta(dtype: dtypes.DType, shape: tuple, strides: tuple, requires_grad: bool) -> Tensor:
    return empty(shape, dtype=dtype, device="meta", requires_grad=requires_grad)


def _layout(name: str) -> Layout:
    if name != "torch.strided":
        raise ValueError(f"it holds the layout {name}, which needs PyTorch")
    return Layout.strided


def _old_class(kind: type[Tensor]) -> type:
    """`Parameter` or `Variable` up to PyTorch 0.4, whose data is an argument or in the state."""

    class Maker:
        def __new__(cls, data: Any = None, requires_grad: bool = kind is Parameter) -> Any:
            if data is None:
                return Pending(lambda state: as_instance(kind, state[0], state[3], {}))
            return as_instance(kind, data, requires_grad, {})

    return Maker


_NAMES: dict[str, Any] = DTYPES | {
    "_rebuild_parameter": _parameter,
    "_rebuild_parameter_with_state": _parameter,
    "_rebuild_from_type_v2": _with_attributes,
    "_rebuild_meta_tensor_no_storage": _meta,
    "UntypedStorage": dtypes.uint8,
    "_get_layout": _layout,
    "Parameter": _old_class(Parameter),
    "Variable": _old_class(Tensor),
    "Tensor": None,
    "Size": Size,
    "device": Device,
    "TorchVersion": str,
}


class PyTorchReader(Unpickler):
    """`fetch` gives the elements of a whole storage, from wherever the format keeps them."""

    def __init__(
        self,
        file: IO[bytes],
        fetch: Callable[[Stored], np.ndarray],
        map_location: MapLocation,
        trusted: bool,
    ) -> None:
        super().__init__(file, trusted)
        self._fetch, self._map_location = fetch, map_location
        self._storages: dict[Any, Tensor] = {}

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] != "torch":
            return super().find_class(module, name)
        if name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return self.tensor
        if name == "_rebuild_tensor_v3":
            return self._tensor_of_bytes
        if name in _NAMES:
            return _NAMES[name]
        if (dotted := f"{module}.{name}") in self.allowed:
            return self.allowed[dotted]
        raise ValueError(f"it holds {dotted}, which needs PyTorch; save a state_dict()")

    def persistent_load(self, description: Any) -> Any:
        match description:
            case ("storage", dtype, key, saved_on, size, (_, start, _)):
                return Stored(dtype, key, saved_on, size, start)
            case ("storage", dtype, key, saved_on, size, *_):
                return Stored(dtype, key, saved_on, size)
            case ("module", kind, _, _):  # Old files keep a class's source beside it.
                return kind
        raise ValueError(f"it refers to {description!r:.80}, which is no storage")

    def set_state(self) -> None:
        if isinstance(self.stack[-2], Tensor):
            requires_grad, _, _ = self.stack.pop()  # That of an old Parameter or Variable.
            self.stack[-1].requires_grad_(requires_grad and self.stack[-1].dtype.is_inexact)
        else:
            super().set_state()

    def _tensor_of_bytes(self, stored: Stored, *arguments: Any) -> Tensor:
        """A newer dtype has no class of storage, and comes among the tensor's own arguments."""
        *geometry, dtype = arguments[:6]
        typed = stored._replace(dtype=dtype, size=stored.size // dtype.itemsize)
        return self.tensor(typed, *geometry, *arguments[6:])

    def tensor(
        self,
        stored: Stored,
        offset: int,
        shape: tuple,
        strides: tuple,
        requires_grad: bool = False,
        hooks: Any = None,
        flags: Any = None,
    ) -> Tensor:
        """A view of a storage, which is read when its first tensor is met."""
        offset += stored.start
        is_dense = View(shape, strides).is_contiguous
        is_whole = math.prod(shape) == stored.size and is_dense and not offset
        if stored.key not in self._storages:
            array = self._fetch(stored).reshape(shape if is_whole else -1)
            self._storages[stored.key] = tensor_of(array, self._map_location, stored.saved_on)
        tensor = self._storages[stored.key]
        if not (is_whole and tensor._shape == shape):
            tensor = tensor.as_strided(shape, strides, offset)
        # PyTorch keeps these two as marks on a view.
        tensor = tensor.conj() if (flags or {}).get("conj") else tensor
        tensor = -tensor if (flags or {}).get("neg") else tensor
        return as_instance(Tensor, tensor, requires_grad, {})
