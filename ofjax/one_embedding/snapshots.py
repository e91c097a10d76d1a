"""Snapshots on the disk. The manual describes the format.

Each shard's folder gets a file of lines under a name that is new for every save. Only when all of
those are whole does a manifest name them, and only then are the earlier ones deleted.
"""

import contextlib
import json
import os
import secrets
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ofjax.one_embedding import oneflow_snapshots
from ofjax.one_embedding.store import Chunk
from ofjax.one_embedding.store_options import Paths
from ofjax.serialization.files import replacing

VERSION = 1
_MANIFEST = "manifest.json"
_LINES = "lines-{}.npz"


class Manifest(NamedTuple):
    """What a snapshot holds. One that OneFlow wrote has no `file`."""

    file: str | None
    shards: int
    width: int
    dtype: str
    embedding: str | None = None
    state: list[str] | None = None


def shard_folders(paths: Paths, count: int) -> list[Path]:
    """The folder of each shard, under OneFlow's names."""
    if isinstance(paths, str | os.PathLike):
        return [Path(paths, f"{shard:0{len(str(count))}}-{count}") for shard in range(count)]
    if len(paths) != count:
        raise ValueError(f"a job of {count} ranks needs as many paths, but got {list(paths)}")
    return list(map(Path, paths))


def folder_of(shard: Path, name: str) -> Path:
    """Where a shard keeps a snapshot."""
    if not isinstance(name, str) or name in ("", "..") or Path(name).name != name:
        raise ValueError(f"a snapshot's name must be that of a file, but got {name!r}")
    return shard / "snapshots" / name


def exists(folder: Path) -> bool:
    """Whether a save to this folder has ever finished."""
    return (folder / _MANIFEST).exists() or oneflow_snapshots.exists(folder)


def new_file_name() -> str:
    """A name for a file of lines, which no earlier save has used."""
    return _LINES.format(secrets.token_hex(8))


def write_lines(path: Path, chunks: Iterable[Chunk]) -> None:
    """Write an `.npz` file, chunk by chunk. Lines are stored as bytes, as NumPy lacks bfloat16."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for number, (keys, lines) in enumerate(chunks):
            for kind, array in (("keys", keys), ("lines", lines.view(np.uint8))):
                with archive.open(f"{kind}{number}.npy", "w") as member:
                    np.lib.format.write_array(member, array)


def require_own(folder: Path, embedding: str) -> None:
    """Refuse to replace the snapshot of another embedding, which has been given the same path."""
    with contextlib.suppress(FileNotFoundError, ValueError, AttributeError):  # None is whole.
        owner = json.loads((folder / _MANIFEST).read_bytes()).get("embedding")
        if owner not in (None, embedding):
            raise FileExistsError(
                f"{folder} is a snapshot of {owner!r}, and not of {embedding!r}. Give each "
                "embedding a persistent_path of its own."
            )


def commit(folder: Path, manifest: Manifest) -> None:
    """Make a save the current one."""
    with replacing(folder / _MANIFEST) as file:
        file.write(json.dumps({"version": VERSION, **manifest._asdict()}).encode())


def prune(folder: Path, manifest: Manifest) -> None:
    """Delete what earlier saves have left, whether they finished or not."""
    for path in (*folder.glob(_LINES.format("*")), *folder.glob(".*.partial")):
        if path.name != manifest.file:
            path.unlink()


def read_manifest(folder: Path, width: int, dtype: np.dtype) -> Manifest:
    """That of a snapshot, whose lines must be of this width and dtype."""
    if not exists(folder):
        names = sorted(other.name for other in folder.parent.glob("*") if exists(other))
        raise FileNotFoundError(f"there is no snapshot {folder}. That folder has {names[-10:]}")
    if not (folder / _MANIFEST).exists():
        oneflow_snapshots.require_line_bytes(folder, width * dtype.itemsize)
        return Manifest(None, 0, width, dtype.name)
    try:
        fields = json.loads((folder / _MANIFEST).read_bytes())
        if (version := fields.pop("version")) != VERSION:
            raise RuntimeError(f"{folder} has format {version}, and this ofjax reads {VERSION}")
        manifest = Manifest(**fields)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise RuntimeError(f"{folder / _MANIFEST} is damaged: {error!r}") from None
    if (manifest.width, manifest.dtype) != (width, dtype.name):
        raise RuntimeError(
            f"{folder} has {manifest.width} elements of {manifest.dtype} for each key, but "
            f"{width} of {dtype.name} are wanted. Check embedding_dim, size_factor and dtype."
        )
    return manifest


def read_lines(folder: Path, manifest: Manifest) -> Iterator[Chunk]:
    """A shard's keys and lines. The archive's checksums show any damage."""
    dtype = np.dtype(manifest.dtype)
    if manifest.file is None:
        yield from oneflow_snapshots.read_lines(folder, manifest.width, dtype)
        return
    path = folder / manifest.file
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            for number in range(len(archive) // 2):
                yield archive[f"keys{number}"], archive[f"lines{number}"].view(dtype)
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
        raise RuntimeError(f"{path} is damaged: {error}") from None
