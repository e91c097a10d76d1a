"""A bounded mapping, for caches whose values cannot be computed from their keys alone."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class LruCache(Generic[K, V]):
    """Holds the most recently used entries, up to a total weight of `capacity`."""

    def __init__(self, capacity: int, weight: Callable[[V], int] = lambda value: 1) -> None:
        self.capacity = capacity
        self._weight, self._total = weight, 0
        self._entries: OrderedDict[K, V] = OrderedDict()

    def __len__(self) -> int:
        return len(self._entries)

    def values(self) -> list[V]:
        """From the least recently used to the most."""
        return list(self._entries.values())

    def get(self, key: K) -> V | None:
        value = self._entries.get(key)
        if value is not None:
            self._entries.move_to_end(key)
        return value

    def put(self, key: K, value: V) -> None:
        if (old := self._entries.pop(key, None)) is not None:
            self._total -= self._weight(old)
        self._entries[key] = value
        self._total += self._weight(value)
        while self._total > self.capacity:
            self._total -= self._weight(self._entries.popitem(last=False)[1])
