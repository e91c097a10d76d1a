"""Writes the pickle that PyTorch reads, without PyTorch."""

import math
import pickle
from dataclasses import dataclass
from typing import IO, Any

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.device import Device
from ofjax.core.dispatch.dispatcher import value_of
from ofjax.core.layout import Layout
from ofjax.core.size import Size
from ofjax.core.tensor.base import alias, geometry, wrap
from ofjax.core.tensor.storage import Storage
from ofjax.core.tensor.view import View
from ofjax.nn.parameter import Parameter
from ofjax.serialization.pickler import PlainPickler, require_whole
from ofjax.serialization.public_names import public_name
from ofjax.serialization.pytorch_pickle import storage_class_of

# PyTorch has no class of storage for these, and stores them as bytes.
_UNTYPED = (dtypes.uint16, dtypes.uint32, dtypes.uint64, dtypes.float8_e4m3fn, dtypes.float8_e5m2)


@dataclass(frozen=True)
class _Name:
    """Pickles as the object that has this name, which need not be importable here."""

    module: str
    name: str

    def __call__(self) -> None:
        """The pickler takes only something callable as the maker of an object."""


@dataclass(frozen=True)
class _Call:
    """Pickles as the result of a function."""

    function: _Name
    arguments: tuple


@dataclass(frozen=True)
class _Reference:
    """Pickles as the persistent id of a storage."""

    description: tuple


def _no_hooks() -> _Call:
    """A new dict each time, or else the loaded tensors would share their hooks."""
    return _Call(_Name("collections", "OrderedDict"), ())


def _rebuilt(kind: str, *arguments: Any) -> _Call:
    return _Call(_Name("torch._utils", f"_rebuild_{kind}"), arguments)


class PyTorchPickler(PlainPickler):
    """The pickle only numbers the storages. Afterwards `storages` has them, in that order."""

    def __init__(self, file: IO[bytes], protocol: int) -> None:
        super().__init__(file, protocol)
        self.storages: dict[Storage, str] = {}

    def persistent_id(self, obj: Any) -> tuple | None:
        return obj.description if isinstance(obj, _Reference) else None

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if isinstance(obj, dtypes.DType):
            obj = _Name("torch", obj.numpy.name)
        if isinstance(obj, _Name):
            self.write(pickle.GLOBAL + f"{obj.module}\n{obj.name}\n".encode())  # type: ignore[attr-defined]
        else:
            super().save(obj, save_persistent_id)  # type: ignore[misc]

    def save_global(self, obj: Any, name: str | None = None) -> None:
        # NumPy's names stay as they are, since PyTorch's allow-list knows them so.
        if (public := public_name(obj)) and public[0].startswith("oneflow"):
            self.save(_Name(*public))
        else:
            super().save_global(obj, name)  # type: ignore[misc]

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Tensor):
            obj = self._tensor(obj)
        if isinstance(obj, _Call):
            return obj.function, obj.arguments
        if isinstance(obj, Size):
            return _Name("torch", "Size"), (tuple(obj),)
        if isinstance(obj, Device):
            return _Name("torch", "device"), (_location(obj),)
        if obj is Layout.strided:
            return _Name("torch.serialization", "_get_layout"), ("torch.strided",)
        return NotImplemented

    def _tensor(self, tensor: Tensor) -> _Call:
        attributes = tensor._attributes()
        if isinstance(tensor, Parameter):
            arguments = self._elements(tensor, False), tensor.requires_grad, _no_hooks()
            if attributes:
                return _rebuilt("parameter_with_state", *arguments, attributes)
            return _rebuilt("parameter", *arguments)
        plain = self._elements(tensor, tensor.requires_grad)
        is_users = type(tensor).__module__.partition(".")[0] not in ("oneflow", "ofjax")
        if not (is_users or attributes):
            return plain
        kind = type(tensor) if is_users else _Name("torch", "Tensor")
        return _Call(
            _Name("torch._tensor", "_rebuild_from_type_v2"),
            (plain.function, kind, plain.arguments, attributes),
        )

    def _elements(self, tensor: Tensor, requires_grad: bool) -> _Call:
        """A view is stored as its place in the whole storage, so that it stays one."""
        require_whole(tensor)
        if (view := _within_storage(tensor)) is None:
            view = geometry(tensor := wrap(value_of(tensor)))
        dtype, (shape, strides, offset, *_) = tensor.dtype, view
        if tensor.device.type == "meta":
            return _rebuilt("meta_tensor_no_storage", dtype, shape, strides, requires_grad)
        key = self.storages.setdefault(tensor._storage, str(len(self.storages)))
        size = math.prod(alias(tensor._storage)._shape)
        if dtype in _UNTYPED:
            kind, size = _Name("torch.storage", "UntypedStorage"), size * dtype.itemsize
        else:
            kind = _Name("torch", storage_class_of(dtype))
        stored = _Reference(("storage", kind, key, _location(tensor.device), size))
        arguments = stored, offset, tuple(shape), tuple(strides), requires_grad, _no_hooks()
        if dtype in _UNTYPED:
            return _rebuilt("tensor_v3", *arguments, dtype)
        return _rebuilt("tensor_v2", *arguments)


def _within_storage(tensor: Tensor) -> View | None:
    """The strides and offset that pick the tensor from its storage in row-major order, if any do.

    They follow from the view's steps. Its own strides may be those of NumPy's memory instead.
    """
    own, view = tensor._view or geometry(tensor), geometry(alias(tensor._storage))
    starts = iter(own.starts)
    for step in own.steps:
        match step:
            case ("reshape", shape) if reshaped := view.reshape(shape):
                view = reshaped
            case ("permute", axes):
                view = view.permute(axes)
            case ("expand", shape):
                view = view.expand(shape)
            case ("select", axis):
                view = view.select(axis, next(starts))
            case ("slice", axis, length, stride) if stride > 0:
                view = view.slice(axis, next(starts), length, stride)
            case ("diagonal",):
                view = view.diagonal()
            case ("unfold", axis, size, stride):
                view = view.unfold(axis, size, stride)
            case ("strided", shape, strides, skipped) if view.is_contiguous:
                view = view.restride(shape, strides, skipped)
            case _:
                return None
    return view


def _location(device: Device) -> str:
    return str(device) if device.type == "cuda" else device.type
