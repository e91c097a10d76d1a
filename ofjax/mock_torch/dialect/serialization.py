"""`torch.save` and `torch.load`. The allow-list is that of `oneflow.serialization`."""

import codecs
import os
import pickle
from collections.abc import Mapping
from types import ModuleType
from typing import IO, Any

from ofjax import cuda as _cuda
from ofjax._tensor import Tensor
from ofjax.serialization.loading import load as _load
from ofjax.serialization.pytorch_saving import save_for_pytorch
from ofjax.serialization.tensors import MapLocation

FileLike = str | os.PathLike | IO[bytes]

DEFAULT_PROTOCOL = 2


def _require_standard(pickle_module: ModuleType | None) -> None:
    if pickle_module not in (None, pickle):
        raise NotImplementedError(f"checkpoints use Python's own pickle, not {pickle_module!r}")


def save(
    obj: Any,
    f: FileLike,
    pickle_module: ModuleType = pickle,
    pickle_protocol: int = DEFAULT_PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Write PyTorch's zip file to a stream, or to a path, where an old file stays whole till then.

    PyTorch loads the tensors and plain data in it. A module or an optimizer is stored under ofjax's
    class, so only ofjax loads that. Like `flow.save`'s files, it is signed.
    """
    _require_standard(pickle_module)
    if not _use_new_zipfile_serialization:
        raise NotImplementedError(
            "only the zip file of PyTorch 1.6 and later is written, but got "
            "_use_new_zipfile_serialization=False"
        )
    save_for_pytorch(obj, f, pickle_protocol)


def load(
    f: FileLike,
    map_location: MapLocation = None,
    pickle_module: ModuleType | None = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    encoding: str = "latin1",
) -> Any:
    """Read whatever `flow.load` does, under its rules of trust. `mmap` is a hint without effect.

    Unless `map_location` says otherwise, a tensor that was saved on a GPU returns to one, if there
    is one.
    """
    _require_standard(pickle_module)
    if codecs.lookup(encoding) != codecs.lookup("latin1"):
        raise NotImplementedError(f"Python 2's strings are read as Latin-1, not as {encoding!r}")

    def restored(tensor: Tensor, saved_on: str) -> Tensor:
        if isinstance(map_location, Mapping) and saved_on in map_location:
            return tensor.to(map_location[saved_on])
        if callable(map_location) and (moved := map_location(tensor, saved_on)) is not None:
            return moved
        return tensor.cuda() if saved_on.startswith("cuda") and _cuda.is_available() else tensor

    is_device = not (
        map_location is None or isinstance(map_location, Mapping) or callable(map_location)
    )
    return _load(f, map_location=map_location if is_device else restored, weights_only=weights_only)
