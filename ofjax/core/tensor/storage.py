"""Storages: the mutable cells that a tensor shares with its views."""

from __future__ import annotations

import sys

import numpy as np

from ofjax.core.context import context
from ofjax.core.dispatch.queueing import host_value
from ofjax.core.spmd.resharding import in_logical_order
from ofjax.engine.place import CPU
from ofjax.engine.queue import LOCK
from ofjax.engine.spmd.sharding import piece_of
from ofjax.engine.value import Spec, Value


class Shared(Value):
    """What a storage holds while NumPy shares it. Its array can change, so no op may see it."""

    __slots__ = ()

    def __init__(self, array: np.ndarray) -> None:
        super().__init__(Spec(array.shape, array.dtype, CPU), array.view())

    def is_reachable(self) -> bool:
        """Whether anything else can still write to the memory."""
        # A weak reference cannot tell, as the memory must outlive the user's hold on it. Every view
        # refers to the array that owns the memory, so count references: ours, and the argument's.
        return (
            not (isinstance(self.data.base, np.ndarray) and self.data.base.flags.owndata)
            or sys.getrefcount(self.data) > 2
            or sys.getrefcount(self.data.base) > 2
        )


class Storage:
    """Holds an immutable value, which a write replaces.

    While NumPy shares the storage, its buffer is the truth: ops take a snapshot, and writes copy
    back. While a Graph is recorded, the capture stands in for a storage from outside it.
    `rebindings` counts the tensors that left for another storage, by an assignment to `.data`.
    Once its address has been given out, it is always shared through the same buffer, `pinned`.
    """

    __slots__ = ("__weakref__", "pinned", "rebindings", "value")
    pinned: Value
    takes_history = True  # Whether a write to it can be recorded on the tape.

    def __init__(self, value: Value) -> None:
        self.value = value
        self.rebindings = 0
        if context.capture is not None:
            context.capture.born.add(self)

    def load(self) -> Value:
        capture = context.capture
        if capture is not None and self not in capture.born:
            return capture.load(self)
        value = self.value
        if type(value) is not Shared:
            return value
        with LOCK:
            buffer = self.shared_buffer()
            return self.value if buffer is None else host_value(buffer.copy())

    def store(self, value: Value) -> None:
        capture = context.capture
        if capture is not None and self not in capture.born:
            capture.store(self, value)
        elif type(self.value) is Shared and (buffer := self.shared_buffer()) is not None:
            buffer[...] = value.to_numpy()
        else:
            self.value = value

    def share(self) -> np.ndarray:
        """Make a writable NumPy array the truth, for as long as it or a view of it lives."""
        with LOCK:
            if type(self.value) is not Shared and self.is_pinned:
                self.pinned.data[...] = self.value.to_numpy()
                self.value = self.pinned
            elif type(self.value) is not Shared:
                array = self.value.to_numpy()
                if not array.flags.carray:  # XLA's arrays are read-only.
                    array = np.array(array, order="C")
                # This lets go of the value. If that was the last hold on its memory, no op can
                # read that any more, and it needs no copy.
                shared = self.value = Shared(array)
                del array
                if shared.is_reachable():
                    self.value = Value(shared.spec, shared.data)  # In case of Ctrl-C in the copy.
                    self.value = Shared(shared.data.copy())
            return self.value.data

    def shared_buffer(self) -> np.ndarray | None:
        """The buffer, if someone else can still reach it. If not, the sharing ends."""
        if type(self.value) is not Shared or context.capture is not None:
            return None
        with LOCK:
            value = self.value
            if type(value) is not Shared:
                return None
            if value.is_reachable():
                return value.data
            # A value never changes, and a pinned buffer will.
            self.value = Value(value.spec, value.data.copy() if self.is_pinned else value.data)
            return None

    @property
    def is_pinned(self) -> bool:
        """Whether the storage has an address. The slot starts unset, to make storages cheaply."""
        return hasattr(self, "pinned")

    def address(self) -> int:
        """Where the elements are now, in memory that lasts as long as the storage.

        On a GPU or in a job, that memory holds a copy of what this process has of them.
        """
        with LOCK:
            spec = self.value.spec
            if spec.place == CPU and context.capture is None:
                self.share()
                self.pinned = self.value
                return self.pinned.data.ctypes.data
            if not self.is_pinned:
                is_shared = type(self.value) is Shared
                self.pinned = self.value if is_shared else Shared(np.zeros(spec.shape, spec.dtype))
            if context.capture is None:
                value = in_logical_order(self.load())
                if (piece := piece_of(value.computed(), value.spec)) is not None:
                    self.pinned.data.reshape(-1)[: piece.size] = np.ravel(piece)
            return self.pinned.data.ctypes.data
