"""Records a function on one example, and queues each of its kernels for a whole batch.

The function sees stand-ins with the specs of one example. A kernel that reads a batched one is
queued under `jax.vmap`, in the queue or the recording around it. Any other is queued as it is, so
its results are computed once, and can be read.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ofjax.core.context import context
from ofjax.core.dispatch.checks import add_check
from ofjax.core.dispatch.dispatcher import run
from ofjax.core.dispatch.queueing import record
from ofjax.core.spmd.resharding import in_logical_order
from ofjax.core.staging.capture import Capture, Feed
from ofjax.core.tensor.mutation import write_storages
from ofjax.core.tensor.storage import Storage
from ofjax.engine.diagnostics.user_line import users_line
from ofjax.engine.kernel import Identity, Kernel, TracedKernel
from ofjax.engine.place import GlobalLayout, Location
from ofjax.engine.queue import LOCK
from ofjax.engine.recording import Recording
from ofjax.engine.value import SCALAR_SPECS, Number, Order, Spec, Value
from ofjax_ops.declaration import op

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


class Outer(NamedTuple):
    """What a stand-in is outside its recording. If it is batched, the first axis is the batch."""

    data: Any
    is_batched: bool = False


# It holds no stand-in alive, so an outer value lives only as long as the tape needs it.
Outers = weakref.WeakKeyDictionary[Value, Outer]


@lru_cache(maxsize=4096)
def _batched(kernel: Kernel, specs: tuple[Spec, ...], axes: tuple[int | None, ...]) -> Kernel:
    """The kernel for operands of these specs, of which those with an axis are batches."""

    def order_of(position: int, ndim: int) -> Order:
        order = kernel.outputs[position].order
        return order and (0, *[axis + 1 for axis in order])

    identity = Identity((kernel.structure, axes), kernel.key, kernel.identity.is_portable)
    function = jax.vmap(kernel.staged, axes)
    return TracedKernel(f"vmap_{kernel.name}", identity, function, specs, kernel.place, order_of)


@op()
def first_of_faults(faults: Array) -> Array:
    """Of a fault for each example, that of the earliest check that failed, if any did."""
    numbers = jnp.where(faults[:, 0] < 0, jnp.iinfo(faults.dtype).max, faults[:, 0])
    return faults[jnp.argmin(numbers)]


class BatchRecording(Recording):
    """Forwards each call, as it is recorded, to where ops went before the recording began."""

    def __init__(self, outers: Outers) -> None:
        super().__init__()
        self._outers = outers
        self._stand_ins: weakref.WeakValueDictionary[int, Value] = weakref.WeakValueDictionary()
        self._around: Any = context.queue, context.capture, context.region

    @contextlib.contextmanager
    def outside(self) -> Iterator[None]:
        """Leave the recording for a block."""
        inside = context.queue, context.capture, context.region
        context.queue, context.capture, context.region = self._around
        try:
            yield
        finally:
            self._around = context.queue, context.capture, context.region
            context.queue, context.capture, context.region = inside

    def close(self) -> None:
        """Go on where the forwarded calls have left off, and let go of all but the stand-ins."""
        context.queue = self._around[0]
        self.sealed, self.check, self._around = True, None, None
        self.entries, self.slots, self.inputs = [], [], {}

    def outer(self, item: Value | Number) -> Outer:
        """A number, or a value from further out, is the same outside."""
        return (isinstance(item, Value) and self._outers.get(item)) or Outer(item)

    def stand_in(self, outer: Outer) -> Value:
        """A value for one example."""
        data, is_batched = outer
        spec = _spec_of(data)
        self._note(spec.place)
        if is_batched:
            with self.outside():
                data = in_logical_order(data)
            spec = Spec(spec.shape[1:], spec.dtype, spec.place)
        value = Value(spec, None, self, self.new_slot())
        self._tie(value, Outer(data, is_batched))
        return value

    def _tie(self, value: Value, outer: Outer) -> None:
        self._outers[value] = outer
        self._stand_ins[value.slot] = value

    def record(self, kernel: Kernel, operands: Sequence[Value | Number]) -> list[Value]:
        outers = list(map(self.outer, operands))
        data, whole = [each.data for each in outers], kernel
        if is_batched := any(each.is_batched for each in outers):
            axes = tuple([0 if each.is_batched else None for each in outers])
            whole = _batched(kernel, tuple(map(_spec_of, data)), axes)
        with self.outside():
            found = record(whole, data)
        results = super().record(kernel, operands)
        for result, value in zip(results, found):
            self._tie(result, Outer(value, is_batched))
        return results

    def suspects(self) -> list[Value]:
        """The outer values that depend on the recording's check."""
        slots = self.check.suspect if self.check else ()
        return [self._outers[x].data for slot, x in self._stand_ins.items() if slot in slots]

    def _note(self, place: Location | None) -> None:
        if isinstance(place, GlobalLayout):
            raise RuntimeError(f"vmap takes no global tensors, but met one on {place}")

    def _fetch(self, value: Value) -> None:
        """The queue that a call is forwarded to fetches its operands."""

    def flush(self, wanted: int | None = None) -> None:
        """Give a stand-in its elements, if all the examples share them."""
        value = None if wanted is None else self._stand_ins.get(wanted)
        if value is not None and not (outer := self._outers[value]).is_batched:
            value.data = np.array(outer.data.computed()) if value.data is None else value.data
        elif self.sealed:
            raise RuntimeError(
                "this tensor stood for one example inside vmap, and has no value outside it. "
                "Return it from the function to use it."
            )
        else:
            raise RuntimeError(
                f"{users_line()}: vmap runs the function once for all examples, so it cannot read "
                "values that differ among them. That rules out item(), numpy(), `if tensor` and "
                "indexing by a mask. Use flow.where, or read the results after the call."
            )


def _spec_of(data: Value | Number) -> Spec:
    return data.spec if isinstance(data, Value) else SCALAR_SPECS[type(data)]


class BatchCapture(Capture):
    """One run of a function under `vmap`.

    `outers` is shared with the runs whose stand-ins this one may meet, as a backward pass meets
    those of its forward pass. `draw` gives the key, or a batch of keys, for a random op.
    """

    recording: BatchRecording

    def __init__(self, outers: Outers, draw: Callable[[Feed], Outer]) -> None:
        super().__init__(BatchRecording(outers))
        self._outers, self._draw = outers, draw

    def load(self, storage: Storage) -> Value:
        if storage not in self.placeholders and storage.value in self._outers:
            self.placeholders[storage] = storage.value
        elif storage not in self.placeholders:
            with self.recording.outside():
                value = storage.load()
            self.placeholders[storage] = self.recording.stand_in(Outer(value))
        return super().load(storage)

    def rereads(self, storage: Storage) -> bool:
        with self.recording.outside():  # Nothing is replayed, unless by a Graph around this.
            return context.capture is not None and context.capture.rereads(storage)

    def feed(self, feeds: Sequence[Feed]) -> list[Value]:
        if any((feed.kind, feed.size) != (int, 1) for feed in feeds):
            raise RuntimeError("an optimizer cannot take a step inside vmap")
        with self.recording.outside():
            keys = list(map(self._draw, feeds))
        return list(map(self.recording.stand_in, keys))

    def restore_later(self, tensor: Tensor, attribute: str) -> bool:
        if attribute == "_grad":
            raise RuntimeError("vmap cannot fill in or change .grad: use func.grad, not backward()")
        raise RuntimeError(
            f"vmap cannot give a new history or new .data to a tensor of shape {tensor._shape} "
            "that was made outside the function. Write to a clone(), and return that."
        )

    def batched(self, function: Callable[[], Sequence[Value]]) -> list[Outer]:
        """Call the function, and pass its checks and its writes on. Returns its results."""
        recording = self.recording
        try:
            with self.resumed():
                results = list(map(recording.outer, function()))
            if self.batch_feeds or self.lookups:
                raise RuntimeError("vmap cannot call a reader or a one_embedding table")
            with recording.outside(), LOCK:
                self._forward_check()
                self._forward_writes()
        finally:
            recording.close()
        return results

    def _forward_check(self) -> None:
        if (check := self.recording.check) is None:
            return
        fault, is_batched = self.recording.outer(check.fault)
        if is_batched and fault.spec.shape[0] == 0:
            return
        if is_batched:
            (fault,) = run(first_of_faults, fault)
        suspects = [x for x in self.recording.suspects() if x.queue is context.queue]
        add_check(fault, check.error_factories, suspects)

    def _forward_writes(self) -> None:
        writes = []
        for storage, value in self.written.items():
            new, is_batched = self.recording.outer(value)
            if is_batched:
                raise RuntimeError(
                    f"vmap: the function writes something else for each example to a tensor of "
                    f"shape {value.spec.shape} that all of them share. Pass that tensor in with a "
                    "batch dimension. For a batch norm's statistics, call eval() on the module."
                )
            writes.append((storage, new))
        write_storages(writes)
        # A cache that the function has filled is an ordinary tensor from here on.
        for storage in self.born:
            new, is_batched = self.recording.outer(storage.value)
            if not is_batched:
                storage.value = new
                if context.capture is not None:
                    context.capture.born.add(storage)
