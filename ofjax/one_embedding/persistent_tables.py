"""Snapshots as NumPy arrays, to move a table to or from another system."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from ofjax.core.dtype import DType
from ofjax.one_embedding import snapshots
from ofjax.one_embedding.cache import BYTES_PER_KEY
from ofjax.one_embedding.hashing import owners
from ofjax.one_embedding.store import Chunk, Store

_WRITERS_MEMORY = 2**28


def _shards(paths: Sequence[str | os.PathLike]) -> list[Path]:
    if isinstance(paths, str | os.PathLike) or not paths:
        raise TypeError(f"paths must list each shard's folder, as ['table/0-1'], not {paths!r}")
    return list(map(Path, paths))


class PersistentTableReader:
    """Iterates over a snapshot, in pairs of an array of keys and an array of their lines."""

    def __init__(self, folders: list[Path], keys: np.dtype, values: np.dtype, width: int) -> None:
        manifest = snapshots.read_manifest(folders[0], width, values)
        shards = (snapshots.read_lines(folder, manifest) for folder in folders)
        self._key_type = keys
        self._chunks = (chunk for chunk in itertools.chain.from_iterable(shards) if len(chunk[0]))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Chunk:
        keys, lines = next(self._chunks)
        narrowed = keys.astype(self._key_type)
        if (lost := keys[narrowed != keys]).size:
            raise OverflowError(f"the snapshot's key {lost[0]} does not fit in {self._key_type}")
        return narrowed, lines

    def close(self) -> None:
        """Stop reading."""
        self._chunks.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class PersistentTableWriter:
    """Collects keys and lines, which become a snapshot at `close`. A later line for a key wins."""

    def __init__(self, folders: list[Path], keys: np.dtype, values: np.dtype, width: int) -> None:
        self._folders, self._types, self._width = folders, (keys, values), width
        capacity = _WRITERS_MEMORY // len(folders) // (width * values.itemsize + BYTES_PER_KEY) + 1
        self._stores = [Store(folder.parent, capacity, width, values) for folder in folders]

    def write(self, keys: np.ndarray, values: np.ndarray) -> None:
        """Add a line of `values` for each of the `keys`."""
        if not self._stores:
            raise ValueError("the writer is closed")
        if keys.ndim != 1 or values.shape != (len(keys), self._width):
            raise ValueError(
                f"keys of shape (n,) need values of shape (n, {self._width}), but got "
                f"{keys.shape} and {values.shape}"
            )
        if (keys.dtype, values.dtype) != self._types:
            raise TypeError(f"expected arrays of {self._types}, not {keys.dtype, values.dtype}")
        keys, lasts = np.unique(keys[::-1].astype(np.int64), return_index=True)
        shards = owners(keys, len(self._stores))
        for shard, store in enumerate(self._stores):
            store.write(keys[shards == shard], values[::-1][lasts[shards == shard]])

    def close(self) -> None:
        """Write the snapshot."""
        name, dtype = snapshots.new_file_name(), self._types[1].name
        manifest = snapshots.Manifest(name, len(self._folders), self._width, dtype)
        for folder, store in zip(self._folders, self._stores):
            snapshots.write_lines(folder / name, store.chunks())
        for finish in (snapshots.commit, snapshots.prune) if self._stores else ():
            for folder in self._folders:
                finish(folder, manifest)
        self._stores = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *exception: object) -> None:
        if kind is not None:  # Half a table must not replace a whole one.
            self._stores = []
        self.close()


def make_persistent_table_reader(
    paths: Sequence[str | os.PathLike],
    snapshot_name: str,
    key_type: DType,
    value_type: DType,
    storage_dim: int,
    physical_block_size: int = 4096,
) -> PersistentTableReader:
    """Read a snapshot from the folders of its shards. A line has `storage_dim` elements."""
    folders = [snapshots.folder_of(shard, snapshot_name) for shard in _shards(paths)]
    return PersistentTableReader(folders, key_type.numpy, value_type.numpy, storage_dim)


def make_persistent_table_writer(
    paths: Sequence[str | os.PathLike],
    snapshot_name: str,
    key_type: DType,
    value_type: DType,
    storage_dim: int,
    physical_block_size: int = 4096,
) -> PersistentTableWriter:
    """Write a snapshot with a shard in each folder, for an embedding to load."""
    folders = [snapshots.folder_of(shard, snapshot_name) for shard in _shards(paths)]
    return PersistentTableWriter(folders, key_type.numpy, value_type.numpy, storage_dim)
