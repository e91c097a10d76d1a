"""The lines that are in memory, behind a hash table that NumPy probes for many keys at once."""

from collections.abc import Iterator

import numpy as np

from ofjax.one_embedding.hashing import mixed

# What a line costs besides itself: its key, its last use, a flag, two places in the index, and its
# share of the work of an eviction.
BYTES_PER_KEY = 40
_EMPTY, _NEVER = -1, 0
_CHUNK = 2**14


class Cache:
    """Up to `capacity` lines. Memory is taken as they come.

    Attributes:
        keys, lines: What each slot holds.
        is_dirty: For each slot, whether the disk lacks its line as it is now.
    """

    def __init__(self, capacity: int, width: int, dtype: np.dtype) -> None:
        self._capacity, self._clock = capacity, _NEVER + 1
        self._slot_type = np.int32 if capacity < 2**31 else np.int64
        self.keys, self.lines = np.zeros(1, np.int64), np.zeros((1, width), dtype)
        self.is_dirty, self._last_use = np.zeros(1, bool), np.zeros(1, np.uint32)
        self._free: np.ndarray
        self._rebuild()

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Each key's slot, or -1. Those that are found count as used."""
        places = self._first_places(keys)
        slots = self._index[places]
        waiting = np.flatnonzero((slots != _EMPTY) & (self.keys[slots] != keys))
        while waiting.size:
            places[waiting] = (places[waiting] + 1) % len(self._index)
            slots[waiting] = met = self._index[places[waiting]]
            waiting = waiting[(met != _EMPTY) & (self.keys[met] != keys[waiting])]
        self._clock += 1
        self._last_use[slots[slots != _EMPTY]] = self._clock
        return slots

    def room(self) -> int:
        """How many lines can be added now. At 0, some must be removed."""
        if not self._free.size and len(self.keys) < self._capacity:
            self._grow()
        return len(self._free)

    def add(self, keys: np.ndarray, lines: np.ndarray, is_dirty: np.ndarray) -> None:
        """Take in distinct keys that are not here."""
        slots, self._free = self._free[: len(keys)], self._free[len(keys) :]
        self.keys[slots], self.lines[slots], self.is_dirty[slots] = keys, lines, is_dirty
        self._last_use[slots] = self._clock
        self._enter(slots)

    def oldest(self) -> np.ndarray:
        """The least recently used quarter of a full cache's slots."""
        count = -(-len(self.keys) // 4)
        return np.argpartition(self._last_use, count - 1)[:count].astype(self._slot_type)

    def remove(self, slots: np.ndarray) -> None:
        """Forget many lines at once, as this goes over the whole index."""
        self._last_use[slots] = _NEVER
        self._rebuild()

    def occupied(self, step: int = _CHUNK) -> Iterator[np.ndarray]:
        """The slots in use, in chunks."""
        for start in range(0, len(self.keys), step):
            yield start + np.flatnonzero(self._last_use[start : start + step] != _NEVER)

    def _first_places(self, keys: np.ndarray) -> np.ndarray:
        return (mixed(keys) % np.uint64(len(self._index))).view(np.int64)

    def _enter(self, slots: np.ndarray) -> None:
        places = self._first_places(self.keys[slots])
        while slots.size:
            is_free = self._index[places] == _EMPTY
            self._index[places[is_free]] = slots[is_free]  # Of several that want a place, one wins.
            has_lost = self._index[places] != slots
            slots, places = slots[has_lost], (places[has_lost] + 1) % len(self._index)

    def _rebuild(self) -> None:
        self._free = np.flatnonzero(self._last_use == _NEVER).astype(self._slot_type)
        self._index = np.full(2 * len(self.keys) + 1, _EMPTY, self._slot_type)
        for slots in self.occupied():
            self._enter(slots)

    def _grow(self) -> None:
        # The last step is a long one, so that the old copy adds little to the peak. The system
        # gives memory only to the pages that are written.
        size = 4 * len(self.keys)
        size = self._capacity if size > self._capacity // 16 else size

        def longer(array: np.ndarray) -> np.ndarray:
            new = np.zeros((size, *array.shape[1:]), array.dtype)
            new[: len(array)] = array
            return new

        arrays = self.keys, self.lines, self.is_dirty, self._last_use
        self.keys, self.lines, self.is_dirty, self._last_use = map(longer, arrays)
        self._rebuild()
