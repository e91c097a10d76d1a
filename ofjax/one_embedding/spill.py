"""The lines that the cache has no room for, in an SQLite database."""

import os
import sqlite3
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path

import numpy as np

_KEYS_PER_QUERY = 900


class Spill:
    """Scratch space in `folder`. The file has no name, so it goes with the process.

    SQLite reads through a small cache of its own. A mapped file would count as resident memory.
    """

    def __init__(self, folder: Path, width: int, dtype: np.dtype) -> None:
        self._width, self._dtype = width, dtype
        folder.mkdir(parents=True, exist_ok=True)
        descriptor, path = tempfile.mkstemp(".sqlite", dir=folder)
        os.close(descriptor)
        self._database = sqlite3.connect(path, check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA locking_mode = EXCLUSIVE;"
            "CREATE TABLE lines (key INTEGER PRIMARY KEY, line BLOB NOT NULL);"
        )
        os.unlink(path)

    def put(self, keys: np.ndarray, lines: np.ndarray) -> None:
        """Store lines. It is fastest if the keys rise."""
        rows = zip(keys.tolist(), lines.view(np.uint8).view(f"V{lines[0].nbytes}").ravel().tolist())
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO lines VALUES (?, ?)", rows)

    def zero_from(self, start: int) -> None:
        """Set the end of every line to zero."""
        sizes = [count * self._dtype.itemsize for count in (start, self._width - start)]
        query = "UPDATE lines SET line = CAST(substr(line, 1, ?) || zeroblob(?) AS BLOB)"
        with self._database:
            self._database.execute(query, sizes)

    def get(self, keys: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Those of the keys that are here, with their lines, in chunks."""
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            some = keys[start : start + _KEYS_PER_QUERY].tolist()
            query = f"SELECT key, line FROM lines WHERE key IN ({','.join('?' * len(some))})"
            if rows := self._database.execute(query, some).fetchall():
                yield self._arrays(rows)

    def everything(self, step: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """All the keys, with their lines, in chunks."""
        cursor = self._database.execute("SELECT key, line FROM lines")
        while rows := cursor.fetchmany(step):
            yield self._arrays(rows)

    def _arrays(self, rows: list[tuple[int, bytes]]) -> tuple[np.ndarray, np.ndarray]:
        keys, lines = zip(*rows)
        joined = np.frombuffer(b"".join(lines), self._dtype)
        return np.array(keys, np.int64), joined.reshape(len(keys), self._width)
