"""`flow.load`, which tells the formats apart by their contents."""

import io
import os
import pickle
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any

from ofjax.core.placement import Placement
from ofjax.serialization.across_ranks import read_on
from ofjax.serialization.directory import read_named_arrays
from ofjax.serialization.format import PICKLE_NAME
from ofjax.serialization.oneflow_pickle import read_pickle
from ofjax.serialization.pytorch_zip import read_pytorch_zip
from ofjax.serialization.safetensors_file import read_safetensors
from ofjax.serialization.tensors import MapLocation, tensor_of


class CheckpointError(RuntimeError, pickle.UnpicklingError):
    """A file is no checkpoint, is damaged, or may not be loaded without trust."""


def load(
    path: str | os.PathLike | IO[bytes],
    global_src_rank: int | None = None,
    map_location: MapLocation | Placement = None,
    *,
    support_pytorch_format: bool = True,
    weights_only: bool = True,
) -> Any:
    """Read a checkpoint of OneFlow's or PyTorch's, or a safetensors file, from a path or a stream.

    Args:
        global_src_rank: The one rank that reads. Every rank must make the call, and gets global
            tensors that live on that rank.
        map_location: The device for the tensors, instead of the CPU. As in PyTorch, it may also be
            a dict or a function. With a placement, they are broadcast on that.
        support_pytorch_format: Whether a PyTorch file is read, or refused.
        weights_only: Whether to refuse all but tensors, NumPy values, plain containers and
            `argparse.Namespace`. Anything else, such as a whole module, can run the file's code.
    """
    if global_src_rank is not None or isinstance(map_location, Placement):
        placement = map_location if isinstance(map_location, Placement) else None
        options = {"support_pytorch_format": support_pytorch_format, "weights_only": weights_only}
        own = partial(load, path, None, None if placement else map_location, **options)
        return read_on(global_src_rank or 0, own, placement)
    if isinstance(path, str | os.PathLike):
        name, path = os.fspath(path), Path(path)
        path.stat()
    elif hasattr(path, "read"):
        name = getattr(path, "name", "the stream")
        path = path if path.seekable() else io.BytesIO(path.read())
    else:
        raise TypeError(f"load needs a path or a binary stream, not {path!r:.80}")
    try:
        return _read(path, map_location, not weights_only, support_pytorch_format)
    except (OSError, MemoryError):
        raise
    except Exception as error:
        is_explained = isinstance(error, ValueError | pickle.UnpicklingError | RuntimeError)
        raise CheckpointError(
            f"cannot load {name}: {error if is_explained else repr(error)}"
        ) from error


def _read(
    source: Path | IO[bytes], map_location: MapLocation, trusted: bool, takes_pytorch: bool
) -> Any:
    if isinstance(source, Path) and (source / PICKLE_NAME).exists():
        with (source / PICKLE_NAME).open("rb") as file:
            return read_pickle(file, source, map_location, trusted)
    if isinstance(source, Path) and source.is_dir():
        arrays = read_named_arrays(source)
        return {name: tensor_of(array, map_location) for name, array in arrays.items()}
    with source.open("rb") if isinstance(source, Path) else nullcontext(source) as stream:
        start = stream.read(64)
        stream.seek(-len(start), io.SEEK_CUR)
        # A safetensors file starts with the length of its header, which can look like the others.
        if start[4:9] == b"\0\0\0\0{":
            return {
                name: tensor_of(array, map_location) for name, array in read_safetensors(source)
            }
        if start.startswith(pickle.PROTO):
            return read_pickle(stream, None, map_location, trusted)
        if not start.startswith(b"PK\x03\x04"):
            raise ValueError(
                f"it is no checkpoint: it {f'starts with {start!r}' if start else 'is empty'}"
            )
        if not takes_pytorch:
            raise ValueError(
                "it is a zip archive like PyTorch's, and support_pytorch_format is off"
            )
        return read_pytorch_zip(stream, map_location, trusted)
