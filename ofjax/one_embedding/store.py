"""One shard of a table: a line of numbers for each key, in memory or on the disk."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from ofjax.engine.host import parallel
from ofjax.engine.padding.data import aligned_empty
from ofjax.one_embedding.cache import Cache
from ofjax.one_embedding.spill import Spill

Chunk = tuple[np.ndarray, np.ndarray]
"""Keys as int64, and their lines."""

_CHUNK_BYTES = 2**20


def _in_parts(copy: Callable[[slice], None], rows: np.ndarray) -> None:
    with parallel.in_place_of_blas():
        parallel.each(copy, parallel.parts(len(rows), rows.size))


def _gathered(lines: np.ndarray, slots: np.ndarray, width: int) -> np.ndarray:
    found = aligned_empty((len(slots), width), lines.dtype)

    def copy(part: slice) -> None:
        if width == lines.shape[1]:  # In any other mode, `take` goes through a buffer.
            lines.take(slots[part], 0, found[part], "clip")
        else:
            found[part] = lines[slots[part], :width]

    _in_parts(copy, found)
    return found


class Store:
    """Keeps the `capacity` most recently used lines in memory, and the others in `folder`.

    Attributes:
        changes: Rises whenever a line is added or written.
        state: The names of what follows the row in each line, if they are known.
    """

    def __init__(self, folder: Path, capacity: int, width: int, dtype: np.dtype) -> None:
        self._folder, self._capacity, self.width, self.dtype = folder, capacity, width, dtype
        self._step = max(_CHUNK_BYTES // (width * dtype.itemsize + 64), 1)
        self.changes = 0
        self.clear()

    def clear(self) -> None:
        self._cache = Cache(self._capacity, self.width, self.dtype)
        self._spill: Spill | None = None
        self.state: list[str] | None = None
        self.changes += 1

    def keep_state(self, names: list[str], start: int) -> None:
        """Have the lines hold this state from `start` on. That of another optimizer is zeroed."""
        if self.state not in (None, names):
            for slots in self._cache.occupied():
                self._cache.lines[slots, start:] = 0
            if self._spill:
                self._spill.zero_from(start)
            self.changes += 1
        self.state = names

    def read(
        self, keys: np.ndarray, width: int, create: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """The start of each key's line. `create` makes those of new keys, from their positions."""
        slots = self._cache.find(keys)
        found = _gathered(self._cache.lines, slots, width)
        if (missing := np.flatnonzero(slots < 0)).size:
            absent, firsts, inverse = np.unique(keys[missing], True, True)
            lines = np.empty((len(absent), self.width), self.dtype)
            is_new = np.ones(len(absent), bool)
            for stored, their_lines in self._spill.get(absent) if self._spill else ():
                positions = np.searchsorted(absent, stored)
                lines[positions], is_new[positions] = their_lines, False
            if is_new.any():
                lines[is_new] = create(missing[firsts[is_new]])
                self.changes += 1
            found[missing] = lines[inverse, :width]
            self._add(absent, lines, is_dirty=is_new)
        return found

    def write(self, keys: np.ndarray, lines: np.ndarray) -> None:
        """Replace or add the lines of distinct keys."""
        self.changes += 1
        cache, slots = self._cache, self._cache.find(keys)
        if (is_here := slots >= 0).all():
            cache.is_dirty[slots] = True
            _in_parts(lambda part: cache.lines.__setitem__(slots[part], lines[part]), lines)
            return
        cache.lines[slots[is_here]], cache.is_dirty[slots[is_here]] = lines[is_here], True
        self._add(keys[~is_here], lines[~is_here], np.ones(np.count_nonzero(~is_here), bool))

    def chunks(self) -> Iterator[Chunk]:
        """Every key once, with its line."""
        cache = self._cache
        for slots in cache.occupied(self._step):
            yield cache.keys[slots], cache.lines[slots]
        for keys, lines in self._spill.everything(self._step) if self._spill else ():
            is_current = cache.find(keys) < 0
            yield keys[is_current], lines[is_current]

    def _add(self, keys: np.ndarray, lines: np.ndarray, is_dirty: np.ndarray) -> None:
        while keys.size:
            if not (room := self._cache.room()):
                self._evict()
                continue
            self._cache.add(keys[:room], lines[:room], is_dirty[:room])
            keys, lines, is_dirty = keys[room:], lines[room:], is_dirty[room:]

    def _evict(self) -> None:
        """Many lines go at once, so that the disk is written in the order of their keys."""
        cache, oldest = self._cache, self._cache.oldest()
        self._spill = self._spill or Spill(self._folder, self.width, self.dtype)
        dirty = oldest[cache.is_dirty[oldest]]
        dirty = dirty[np.argsort(cache.keys[dirty])]
        for start in range(0, len(dirty), self._step):
            slots = dirty[start : start + self._step]
            self._spill.put(cache.keys[slots], cache.lines[slots])
        cache.remove(oldest)
