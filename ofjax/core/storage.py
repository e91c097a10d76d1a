"""Storages: the mutable cells that a tensor shares with its views."""

from __future__ import annotations

import sys

import numpy as np

from ofjax.core.context import context
from ofjax.core.recorder import host_value
from ofjax.engine.value import CPU, Spec, Value


class Storage:
    """Holds an immutable value, which a write replaces.

    While NumPy shares the storage, `buffer` is the truth and `value` only has its spec. While a
    Graph is recorded, a storage from outside it is left alone: the capture stands in for it.
    `departures` counts the tensors that left for another storage, by an assignment to `.data`.
    """

    __slots__ = ("__weakref__", "buffer", "departures", "value")

    def __init__(self, value: Value) -> None:
        self.value = value
        self.buffer: np.ndarray | None = None
        self.departures = 0
        if context.capture is not None:
            context.capture.born.add(self)

    @classmethod
    def around(cls, buffer: np.ndarray) -> Storage:
        """A storage that shares the user's array. A Graph rereads it at each call."""
        storage = cls(Value(Spec(buffer.shape, buffer.dtype, CPU)))
        storage.buffer = buffer
        return storage

    def load(self) -> Value:
        capture = context.capture
        if capture is not None and self not in capture.born:
            return capture.load(self)
        if self.buffer is not None and (buffer := self.shared_buffer()) is not None:
            return host_value(buffer.copy())
        return self.value

    def store(self, value: Value) -> None:
        capture = context.capture
        if capture is not None and self not in capture.born:
            capture.store(self, value)
        elif self.buffer is not None and (buffer := self.shared_buffer()) is not None:
            buffer[...] = value.to_numpy()
        else:
            self.value = value

    def share(self) -> np.ndarray:
        """Make a writable NumPy array the truth, for as long as it or a view of it lives."""
        if self.buffer is None:
            self.buffer = np.array(self.value.to_numpy(), order="C")
            self.value = Value(self.value.spec.logical())
        return self.buffer

    def shared_buffer(self) -> np.ndarray | None:
        """The buffer, if someone else can still reach it. If not, the sharing ends."""
        if self.buffer is None or context.capture is not None:
            return None
        if _is_sole_owner(self):
            self.value, self.buffer = Value(self.value.spec, self.buffer), None
        return self.buffer


def _is_sole_owner(storage: Storage) -> bool:
    # A weak reference cannot tell, as the memory must outlive the user's hold on it. Every view
    # refers to the array that owns the memory, so count references: ours, and the argument's.
    assert storage.buffer is not None
    if sys.getrefcount(storage.buffer) > 2:
        return False
    if storage.buffer.flags.owndata:
        return True
    return (
        isinstance(storage.buffer.base, np.ndarray)
        and storage.buffer.base.flags.owndata
        and sys.getrefcount(storage.buffer.base) == 2
    )
