"""`flow.load`, which tells the formats apart by their contents."""

import io
import os
import pickle
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

from ofjax.core.device import Device
from ofjax.core.placement import Placement
from ofjax.serialization.across_ranks import done_by_all
from ofjax.serialization.directory import read_named_arrays
from ofjax.serialization.exported_folder import MANIFEST, read_exported
from ofjax.serialization.format import PICKLE_NAME
from ofjax.serialization.oneflow_pickle import NOT_SHARDED, read_pickle
from ofjax.serialization.outlines import read_on
from ofjax.serialization.pytorch_stream import is_pytorch_stream, read_pytorch_stream
from ofjax.serialization.pytorch_tar import read_pytorch_tar
from ofjax.serialization.pytorch_zip import read_pytorch_zip
from ofjax.serialization.safetensors_file import read_safetensors
from ofjax.serialization.shards import read_shards
from ofjax.serialization.tensors import MapLocation, tensor_of
from ofjax.serialization.trust import Trust, advice, trust_for
from ofjax.serialization.unpickler import Untrusted
from ofjax.serialization.zarr_arrays import MissingLibrary


class CheckpointError(RuntimeError, pickle.UnpicklingError):
    """A file is no checkpoint, is damaged, or may not be loaded without trust."""


@dataclass(frozen=True)
class _Options:
    map_location: MapLocation
    trust: Trust
    takes_pytorch: bool
    sharded: bool
    refuses_programs: bool
    takes_index: bool = True


def load(
    path: str | os.PathLike | IO[bytes],
    global_src_rank: int | None = None,
    map_location: MapLocation | Placement = None,
    *,
    support_pytorch_format: bool = True,
    weights_only: bool | None = None,
    sharded: bool = False,
) -> Any:
    """Read a checkpoint of OneFlow's or PyTorch's, or a safetensors file, from a path or a stream.

    The path of an index, such as `model.safetensors.index.json`, gives all its shards as one dict.
    The folder of an exported Graph gives an `ExportedGraph`.

    Args:
        global_src_rank: The one rank that reads. Every rank must make the call, and gets global
            tensors that live on that rank.
        map_location: The device for the tensors, instead of the CPU. As in PyTorch, it may also be
            a dict or a function. With a placement, they are broadcast on that.
        support_pytorch_format: Whether a PyTorch file is read, or refused.
        weights_only: `True` refuses all but tensors, NumPy values, plain containers,
            `argparse.Namespace`, and what `flow.serialization.add_safe_globals` added. `False`
            loads anything, which can run the file's code. By default, a file that this user's
            ofjax wrote loads whole, and another only with `OFJAX_TRUST_CHECKPOINTS=1`.
        sharded: For a checkpoint that was saved so, by any number of ranks. Every rank must make
            the call, and reads only its own part of each global tensor. Without this, the tensors
            arrive whole.
    """
    if sharded:
        if global_src_rank is not None:
            raise ValueError("with sharded=True every rank reads, so there is no global_src_rank")
        if not isinstance(map_location, Device | str | int | None):
            raise TypeError(f"with sharded=True, map_location is a device, not {map_location!r}")
    if global_src_rank is not None or isinstance(map_location, Placement):
        placement = map_location if isinstance(map_location, Placement) else None
        own = partial(
            load,
            path,
            map_location=None if placement else map_location,
            support_pytorch_format=support_pytorch_format,
            weights_only=weights_only,
        )
        load_outline = partial(load, weights_only=weights_only)
        return read_on(global_src_rank or 0, own, placement, load_outline)
    trust = trust_for(weights_only)
    options = _Options(map_location, trust, support_pytorch_format, sharded, weights_only is True)
    read = partial(_load, path, options)
    return done_by_all(read, "a sharded load") if sharded else read()


def _load(path: str | os.PathLike | IO[bytes], options: _Options) -> Any:
    if isinstance(path, str | os.PathLike):
        name, path = os.fspath(path), Path(path)
        path.stat()
    elif hasattr(path, "read"):
        name = getattr(path, "name", "the stream")
        path = path if path.seekable() else io.BytesIO(path.read())
    else:
        raise TypeError(f"load needs a path or a binary stream, not {path!r:.80}")
    try:
        return _read(path, options)
    except (OSError, MemoryError, CheckpointError, MissingLibrary):
        raise
    except Untrusted as error:
        raise CheckpointError(f"cannot load {name}: {error}. {advice(options.trust)}") from error
    except Exception as error:
        is_explained = isinstance(error, ValueError | pickle.UnpicklingError | RuntimeError)
        raise CheckpointError(
            f"cannot load {name}: {error if is_explained else repr(error)}"
        ) from error


def _read(source: Path | IO[bytes], options: _Options) -> Any:
    map_location = options.map_location
    if isinstance(source, Path) and (source / PICKLE_NAME).exists():
        with (source / PICKLE_NAME).open("rb") as file:
            return read_pickle(file, source, map_location, options.trust, options.sharded)
    if options.sharded:
        raise ValueError(NOT_SHARDED)
    if isinstance(source, Path) and (source / MANIFEST).is_file():
        if options.refuses_programs:
            raise ValueError("it is an exported Graph, which is code, and weights_only is True")
        return read_exported(source, map_location)
    if isinstance(source, Path) and source.is_dir():
        arrays = read_named_arrays(source)
        return {name: tensor_of(array, map_location) for name, array in arrays.items()}
    with source.open("rb") if isinstance(source, Path) else nullcontext(source) as stream:
        start = stream.read(512)
        stream.seek(-len(start), io.SEEK_CUR)
        # A safetensors file starts with the length of its header, which can look like the others.
        if start[4:9] == b"\0\0\0\0{":
            return {
                name: tensor_of(array, map_location) for name, array in read_safetensors(source)
            }
        if start.startswith(pickle.PROTO) and not is_pytorch_stream(start):
            return read_pickle(stream, None, map_location, options.trust)
        if start.lstrip().startswith(b"{"):
            return _read_index(source, options)
        return _read_pytorch(stream, start, options)


def _read_index(source: Path | IO[bytes], options: _Options) -> Any:
    if not options.takes_index:
        raise ValueError("it is JSON, where a shard should be")
    if not isinstance(source, Path):
        raise ValueError("it is JSON; if it is an index of shards, load it by its path")
    return read_shards(source, partial(_load, options=replace(options, takes_index=False)))


def _read_pytorch(stream: IO[bytes], start: bytes, options: _Options) -> Any:
    trusted = options.trust is Trust.ANY_FILE  # Only a zip file can have a signature.
    if is_pytorch_stream(start):
        read = partial(read_pytorch_stream, trusted=trusted)
    elif start.startswith(b"PK\x03\x04"):
        read = partial(read_pytorch_zip, trust=options.trust)
    elif start.startswith(b"ustar", 257):
        read = partial(read_pytorch_tar, trusted=trusted)
    else:
        raise ValueError(
            f"it is no checkpoint: it {f'starts with {start[:64]!r}' if start else 'is empty'}"
        )
    if not options.takes_pytorch:
        raise ValueError("it looks like a file of PyTorch's, and support_pytorch_format is off")
    return read(stream, options.map_location)
