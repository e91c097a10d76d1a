"""Writing files so that a kill or a full disk leaves the old ones whole."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, BinaryIO


@contextlib.contextmanager
def durable(path: Path) -> Iterator[BinaryIO]:
    """A new file, whose contents are on the disk once the block ends."""
    with path.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path`, all at once, if the block succeeds."""
    if path.exists() and not path.is_file():  # A pipe or a device is written to, and not replaced.
        with path.open("wb") as special:
            yield special
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.partial")
    try:
        with durable(partial) as file:
            yield file
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def writing_to(target: str | os.PathLike | IO[bytes]) -> Iterator[IO[bytes]]:
    """A file that replaces the one at a path, or else the user's stream, which is then flushed."""
    if isinstance(target, str | os.PathLike):
        with replacing(Path(target)) as file:
            yield file
        return
    if not hasattr(target, "write"):
        raise TypeError(f"save needs a path or a stream after the object, not {target!r:.80}")
    yield target
    if hasattr(target, "flush"):  # As for `pickle.dump`, a stream needs only `write`.
        target.flush()
