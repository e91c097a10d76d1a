"""Reads OneFlow's pickle, on its own or as the heart of a directory."""

import io
import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any, ClassVar

import numpy as np

from ofjax._tensor import Tensor
from ofjax.core.device import Device
from ofjax.core.dtype import bfloat16
from ofjax.core.size import Size
from ofjax.nn.parameter import Parameter
from ofjax.serialization.checksum import Summed
from ofjax.serialization.directory import read_array
from ofjax.serialization.format import CHUNK_BYTES, VERSION, dtype_of
from ofjax.serialization.pickler import raw_bytes
from ofjax.serialization.pieces import Pieces
from ofjax.serialization.public_names import home_of
from ofjax.serialization.sharded_loading import tensor_from
from ofjax.serialization.signature import open_if_ours, read_signature
from ofjax.serialization.tensors import MapLocation, as_instance, tensor_of
from ofjax.serialization.trust import Trust
from ofjax.serialization.unpickler import Unpickler, Untrusted, made_from_state

NOT_SHARDED = "it was not saved with sharded=True, so load it without that"

_VALUE_TYPES = {"Tensor": Tensor, "Parameter": Parameter, "Size": Size, "device": Device}
# Some files have these under ofjax's own names: those that were saved with dill imported.
_UNDER_OWN_NAMES = {"DType": "dtype", "Device": "device"} | {name: name for name in _VALUE_TYPES}


class _Reader(Unpickler):
    def __init__(
        self,
        root: Path | None,
        map_location: MapLocation,
        sharded: bool,
        file: IO[bytes],
        trusted: bool,
    ) -> None:
        super().__init__(file, trusted)
        self._root, self._map_location, self._sharded = root, map_location, sharded
        self._elements: dict[Any, Tensor] = {}

    def load(self) -> Any:
        try:
            return super().load()
        finally:
            self._elements.clear()

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "ofjax" and name in _UNDER_OWN_NAMES:
            module, name = "oneflow", _UNDER_OWN_NAMES[name]
        if module.partition(".")[0] != "oneflow":
            found = super().find_class(module, name)
        elif name == "dtype":
            return made_from_state(dtype_of)
        else:
            found = _VALUE_TYPES.get(name) or super().find_class(home_of(name) or module, name)
        if isinstance(found, type) and issubclass(found, Tensor):
            return made_from_state(partial(self._tensor, found))
        return found

    def _load_long_bytes(self) -> None:
        """Narrow the float32 form of a bfloat16 tensor as it is read: it is twice the size."""
        outer = self.metastack[-1] if self.metastack else []
        if len(outer) != 4 or outer[1] is not bfloat16 or not isinstance(outer[3], np.ndarray):
            return Unpickler.dispatch[pickle.BINBYTES8[0]](self)
        size = int.from_bytes(self.read(8), "little")  # type: ignore[attr-defined]
        narrow = io.BytesIO()
        for start in range(0, size, CHUNK_BYTES):
            chunk = self.read(min(CHUNK_BYTES, size - start))  # type: ignore[attr-defined]
            narrow.write(raw_bytes(np.frombuffer(chunk, "<f4").astype(bfloat16.numpy)))
        self.stack[-2] = bfloat16.numpy
        self.stack.append(narrow.getvalue())

    dispatch: ClassVar = Unpickler.dispatch | {pickle.BINBYTES8[0]: _load_long_bytes}

    def _tensor(self, kind: type[Tensor], state: dict[str, Any]) -> Tensor:
        if "shards" in state:
            key = state["shards"].get("name")
        else:
            key = state["path"] if "path" in state else id(state["data"])
        if key not in self._elements:
            self._elements[key] = self._read(state)
        requires_grad = state.get("requires_grad", issubclass(kind, Parameter))
        return as_instance(kind, self._elements[key], requires_grad, state.get("attributes", {}))

    def _read(self, state: dict[str, Any]) -> Tensor:
        if self._sharded and "shards" not in state:
            raise ValueError(NOT_SHARDED)
        if not {"path", "shards"} & state.keys():
            array = state["data"].astype(state["dtype"].numpy, copy=False)
        elif self._root is None:
            raise ValueError("its tensors lie in folders beside it; load the directory")
        elif "path" in state:
            array = read_array(self._root, state["path"], state.get("crc32"))
        else:
            stored = Pieces.from_state(state["shards"])
            return tensor_from(stored, self._root, self._map_location, self._sharded)
        return tensor_of(array, self._map_location)


def _unpickle(file: IO[bytes], reader: Callable[[Any, bool], _Reader], trust: Trust) -> Any:
    """Plain data needs no trust, so only a file that holds more pays for checking a signature."""
    start, summed = file.tell(), Summed(file)
    try:
        contents = reader(summed, trust is Trust.ANY_FILE).load()
    except Untrusted:
        file.seek(start)
        if trust is Trust.NO_FILE or not (verified := open_if_ours(file)):
            raise
    else:
        summed.verify()
        read_signature(file)
        return contents
    # Outside the handler, whose traceback holds on to what the first attempt read.
    return reader(verified, True).load()


def read_pickle(
    file: IO[bytes],
    root: Path | None,
    map_location: MapLocation,
    trust: Trust,
    sharded: bool = False,
) -> Any:
    """The saved object. `root` is the directory that the tensors are in, if they are in one."""
    contents = _unpickle(file, partial(_Reader, root, map_location, sharded), trust)
    if not isinstance(contents, dict) or not {"protocol_version", "data"} <= contents.keys():
        raise ValueError("it is a pickle, but flow.save did not write it; use pickle.load")
    if (version := contents["protocol_version"]) != VERSION:
        raise ValueError(f"it has format version {version}, and this ofjax reads version {VERSION}")
    return contents["data"]
