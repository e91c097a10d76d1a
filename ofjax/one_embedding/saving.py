"""Saves and loads a table's snapshots, on all the ranks of a job together."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ofjax.core.spmd.object_broadcast import done_by
from ofjax.engine.cluster import world
from ofjax.engine.queue import LOCK
from ofjax.engine.signals import HeldSignals
from ofjax.one_embedding import snapshots
from ofjax.one_embedding.hashing import owners
from ofjax.one_embedding.store import Chunk, Store
from ofjax.one_embedding.store_options import Paths
from ofjax.serialization.across_ranks import done_by_all


def from_first_rank(choose: Callable[[], Any], purpose: str) -> Any:
    """What a function gives on rank 0, which must be JSON's kind of data."""
    return json.loads(done_by(0, lambda: json.dumps(choose()).encode(), purpose))


class Snapshots:
    """Those of one table, of which `store` is this rank's shard."""

    def __init__(self, embedding: str, paths: Paths, store: Store) -> None:
        self._embedding, self._paths, self._store = embedding, paths, store
        self._shards = snapshots.shard_folders(paths, world.WORLD_SIZE)
        self._last_saved: tuple[int, Path] | None = None

    def save(self, name: str) -> None:
        """Write a snapshot. Whenever this is cut short, one of that name is still whole."""
        store, purpose = self._store, f"saving the snapshot {name!r}"
        folder = snapshots.folder_of(self._shards[world.RANK], name)
        file = from_first_rank(snapshots.new_file_name, purpose)
        contents = store.width, store.dtype.name, self._embedding, store.state
        manifest = snapshots.Manifest(file, world.WORLD_SIZE, *contents)
        done_by_all(lambda: self._write(folder / file), purpose)
        done_by_all(lambda: snapshots.commit(folder, manifest), purpose)
        snapshots.prune(folder, manifest)

    def _write(self, path: Path) -> None:
        snapshots.require_own(path.parent, self._embedding)
        path.parent.mkdir(parents=True, exist_ok=True)
        with LOCK:
            # Every `state_dict()` saves, so an unchanged table must cost no time and no space.
            if self._last_saved and self._last_saved[0] == self._store.changes:
                with contextlib.suppress(OSError):
                    os.link(self._last_saved[1], path)
            if not path.exists():
                snapshots.write_lines(path, self._store.chunks())
            self._last_saved = self._store.changes, path

    def loader(self, name: str) -> Callable[[], None]:
        """Make sure that a snapshot is whole, and return what replaces the table with it."""
        purpose = f"loading the snapshot {name!r}"
        shards, fields = from_first_rank(lambda: self._find(name), purpose)
        manifest = snapshots.Manifest(*fields)
        folders = [
            snapshots.folder_of(s, name) for s in snapshots.shard_folders(self._paths, shards)
        ]
        if manifest.shards == world.WORLD_SIZE:
            folders = [folders[world.RANK]]

        def chunks() -> Iterator[Chunk]:
            for folder in folders:
                yield from snapshots.read_lines(folder, manifest)

        def load() -> None:
            with LOCK, HeldSignals():
                self._store.clear()
                self._store.state = manifest.state
                for keys, lines in chunks():
                    is_own = owners(keys, world.WORLD_SIZE) == world.RANK
                    self._store.write(keys[is_own], lines[is_own])

        done_by_all(lambda: sum(1 for _ in chunks()), purpose)
        return load

    def _find(self, name: str) -> tuple[int, snapshots.Manifest]:
        """The latest snapshot of this name, which any number of ranks may have saved."""
        firsts = {world.WORLD_SIZE: snapshots.folder_of(self._shards[0], name)}
        if isinstance(self._paths, str | os.PathLike):
            for shard in Path(self._paths).glob("0*-*"):
                number, _, total = shard.name.partition("-")
                if not number.strip("0") and total.isdigit():
                    firsts[int(total)] = snapshots.folder_of(shard, name)
        times = {
            n: folder.stat().st_mtime_ns for n, folder in firsts.items() if snapshots.exists(folder)
        }
        count = max(times, key=times.__getitem__, default=world.WORLD_SIZE)
        manifest = snapshots.read_manifest(firsts[count], self._store.width, self._store.dtype)
        if manifest.file is not None and manifest.shards != count:
            raise RuntimeError(
                f"{firsts[count]} is one of {manifest.shards} shards, but there are {count} paths"
            )
        return count, manifest
