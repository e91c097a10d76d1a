"""Records a function on tensors, for `StagedCall` or `pure` to run.

The recording shows every storage that the function reads or writes, so parameters, buffers and
captured tensors need no special code. No op runs on their real values while recording.
"""

from __future__ import annotations

import contextlib
import gc
import weakref
from collections.abc import Callable, Container, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ofjax.core.context import context
from ofjax.core.dispatch.bound_op import substitute
from ofjax.core.dispatch.dispatcher import value_of
from ofjax.core.dispatch.queueing import record_again
from ofjax.core.spmd.resharding import in_logical_order
from ofjax.core.staging.batch_feed import BatchFeed
from ofjax.core.staging.lookups import Lookup
from ofjax.core.tensor.base import TensorBase, alias, wrap
from ofjax.core.tensor.mutation import write_all
from ofjax.core.tensor.storage import Storage
from ofjax.engine.cluster import world
from ofjax.engine.place import Location
from ofjax.engine.recording import Recording
from ofjax.engine.spmd import collectives
from ofjax.engine.value import SCALAR_SPECS, Scalar, Spec, Value
from ofjax_ops import pointwise, views

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


class Feed(NamedTuple):
    """`size` numbers, such as a learning rate, that a Graph asks for anew at each replay.

    If there are `ranks`, the numbers are random keys, and all those ranks use the first one's.
    """

    produce: Callable[[], Sequence[Any]]
    kind: type
    size: int
    ranks: tuple[int, ...] = ()


def numbers_for(feeds: Sequence[Feed]) -> Sequence[Scalar | Value]:
    """The feeds' numbers, or while recording what stands for them."""
    if context.capture is not None:
        return context.capture.feed(feeds)
    numbers: list[Any] = []
    shared: dict[tuple[int, ...], list[int]] = {}
    for produce, kind, size, ranks in feeds:
        if world.RANK in ranks:
            shared.setdefault(ranks, []).extend(range(len(numbers), len(numbers) + size))
        numbers += map(kind, produce())
    for ranks, positions in shared.items():
        keys = [numbers[position] for position in positions]
        first, *_ = collectives.exchange(keys, ranks, "a random draw")
        numbers = substitute(numbers, positions, first)
    return numbers


def refuse_carry(name: str, old: TensorBase, new: TensorBase) -> None:
    """Refuse `self.x = f(self.x)` while recording: every replay would read the first `x` again."""
    capture = context.capture
    if capture and capture.rereads(old._storage) and new._storage is not old._storage:
        raise RuntimeError(
            f"build reads {name!r} and then assigns another tensor to it, but a Graph does not "
            f"repeat Python's assignments. Write self.{name}.copy_(...) instead."
        )


class Unwritten(Value):
    """What a recorded function stored in a tensor, as long as it has never been replayed."""

    __slots__ = ()

    def __init__(self, spec: Spec) -> None:
        message = (
            f"this tensor of shape {spec.shape} has no value: a Graph's build or a pure function "
            "made it from its inputs or from random draws, and that was only recorded. Call the "
            "Graph on the inputs that it was built for, or call the module itself, first."
        )
        super().__init__(spec, RuntimeError(message))


class Capture:
    """The state of a recording in progress.

    Attributes:
        born: The storages made during the recording.
        placeholders: For each other storage that was used, what stands for its value at the start.
        written: For each other storage that was written, its latest value.
        escaped: The storages that were made during the recording, and outlived it.
        caches: The storages that every call fills alike, with those values, which are pending.
        feeds: Those that `numbers_for` was given.
        fed: The placeholders that it returned.
        batch_feeds: The calls of readers. Their arrays are inputs, after those of the caller.
        lookups: The calls of external tables. Their rows are inputs too, after those arrays.
        sparse_parameters: Those whose gradient is to be sparse, where it comes from a lookup.
        replicas: The small values that were moved to other placements, to be moved only once.
    """

    def __init__(self, recording: Recording | None = None) -> None:
        self.recording = recording or Recording()
        self.born: weakref.WeakSet[Storage] = weakref.WeakSet()
        self.placeholders: dict[Storage, Value] = {}
        self.written: dict[Storage, Value] = {}
        self.escaped: list[Storage] = []
        self.caches: list[tuple[Storage, Value]] = []
        self.feeds: list[Feed] = []
        self.fed: list[Value] = []
        self.batch_feeds: list[BatchFeed] = []
        self.lookups: list[Lookup] = []
        self.sparse_parameters: Container[Tensor] = frozenset()
        self.replicas: dict[tuple[Value, Location], Value] = {}
        self._to_restore: dict[tuple[int, str], tuple[Tensor, Any]] = {}
        # For a storage that escaped from a nested capture, the value that it had at that moment.
        self._at_escape: weakref.WeakKeyDictionary[Storage, Value] = weakref.WeakKeyDictionary()
        # Each tensor whose `.data` was assigned, with an alias of what it was before.
        self._rebound: list[tuple[Tensor, Tensor]] = []

    def load(self, storage: Storage) -> Value:
        if storage not in self.placeholders:
            self.placeholders[storage] = self.recording.placeholder(storage.value.spec)
        return self.written.get(storage) or self.placeholders[storage]

    def store(self, storage: Storage, value: Value) -> None:
        self.load(storage)
        self.written[storage] = value

    def rereads(self, storage: Storage) -> bool:
        """Whether each replay will read this storage, whatever Python has assigned meanwhile."""
        return storage in self.placeholders

    def feed(self, feeds: Sequence[Feed]) -> list[Value]:
        """What stands for the feeds' numbers."""
        kinds = [feed.kind for feed in feeds for _ in range(feed.size)]
        placeholders = [self.recording.placeholder(SCALAR_SPECS[kind]) for kind in kinds]
        self.feeds += feeds
        self.fed += placeholders
        return placeholders

    def restore_later(self, tensor: Tensor, attribute: str) -> bool:
        """Have an attribute put back after the recording. True if this is the first request."""
        is_first = (id(tensor), attribute) not in self._to_restore
        if is_first:
            self._to_restore[id(tensor), attribute] = tensor, getattr(tensor, attribute)
        return is_first

    def restore(self) -> None:
        """Put back the attributes that `restore_later` was given."""
        while self._to_restore:
            (_, attribute), (tensor, original) = self._to_restore.popitem()
            setattr(tensor, attribute, original)

    def set_grad_aside(self, tensor: Tensor) -> None:
        """Start a tensor's `grad` from None, and put the eager one back after the recording."""
        if self.restore_later(tensor, "_grad"):
            tensor._grad = None

    def note_rebinding(self, tensor: Tensor) -> None:
        """Before `.data =`: where the tensor ends up becomes a write to where it started."""
        if self.restore_later(tensor, "_storage"):
            self.restore_later(tensor, "_view")
            self._rebound.append((tensor, alias(tensor._storage, tensor._view)))

    @contextlib.contextmanager
    def resumed(self) -> Iterator[None]:
        """Record the block's ops."""
        outer = context.queue, context.capture, context.region
        context.queue, context.capture, context.region = self.recording, self, None
        try:
            yield
        finally:
            context.queue, context.capture, context.region = outer

    def record(
        self, function: Callable[..., Sequence[Tensor]], specs: Sequence[Spec]
    ) -> tuple[list[Value], list[Value]]:
        """Call the function on placeholders. Returns them, and its results."""
        inputs = [self.recording.placeholder(spec) for spec in specs]
        try:
            with self.resumed():
                outputs = [value_of(result) for result in function(*map(wrap, inputs))]
                rebound = [
                    (new, old) for new, old in self._rebound if new._storage is not old._storage
                ]
                write_all([(old, value_of(new)) for new, old in rebound])
        except BaseException:
            self.recording.sealed = True
            raise
        finally:
            self.restore()
        inputs += [value for feed in self.batch_feeds for value in feed.placeholders]
        inputs += [lookup.placeholder for lookup in self.lookups]
        self.caches = self._constant_writes(inputs, outputs)
        self._adopt_escaped(inputs)
        return inputs, outputs

    def _constant_writes(
        self, inputs: list[Value], outputs: list[Value]
    ) -> list[tuple[Storage, Value]]:
        """The writes that every call makes alike, to storages whose old elements it never reads."""
        new_slots = {storage: self.recording.slot_of(new) for storage, new in self.written.items()}
        successors = {self.placeholders[storage].slot: slot for storage, slot in new_slots.items()}
        survivors = [*outputs, *[storage.value for storage in self.born]]
        read = {*new_slots.values(), *[v.slot for v in survivors if v.queue is self.recording]}
        for kernel, sources, targets in self.recording.entries:
            # A fill ignores the old elements, and a last write to a part only passes them on.
            is_fill = kernel.name == pointwise.overwrite.name
            is_last_put = kernel.name == views.put.name and successors.get(sources[0]) == targets[0]
            read.update(sources[1:] if is_fill or is_last_put else sources)
        per_call = [*[value.slot for value in (*inputs, *self.fed)], *read.intersection(successors)]
        not_constant = self.recording.trace(new_slots.values()).depending_on(per_call)
        constant = {
            storage: slot
            for storage, slot in new_slots.items()
            if not_constant.isdisjoint((slot, self.placeholders[storage].slot))
        }
        values = self._computed(list(constant.values()))
        return [(storage, values[slot]) for storage, slot in constant.items()]

    def _adopt_escaped(self, inputs: list[Value]) -> None:
        """Treat a tensor that the function stored somewhere as state that each replay writes.

        It may be read before any replay, so one that needs no input or draw is computed now too.
        """
        if any(storage.value.queue is self.recording for storage in self.born):
            gc.collect()  # Whether a tensor escaped must not depend on when the collector ran.
        escaped = [storage for storage in self.born if storage.value.queue is self.recording]
        self.escaped = sorted(escaped, key=lambda storage: storage.value.slot)
        if not escaped:
            return
        slots = {s: self._at_escape.get(s, s.value).slot for s in self.escaped}
        varying = [value.slot for value in (*inputs, *self.fed)]
        unknown = self.recording.trace(slots.values()).depending_on(varying)
        known = self._computed([slot for slot in slots.values() if slot not in unknown])
        for storage, slot in slots.items():
            self.store(storage, storage.value)
            storage.value = known.get(slot) or Unwritten(storage.value.spec.logical())
            if (outer := context.capture) is not None:
                outer.born.add(storage)
                if storage.value.queue is outer.recording:
                    outer._at_escape[storage] = storage.value

    def _computed(self, wanted: list[int]) -> dict[int, Any]:
        """Queue again, outside the recording, the ops behind these slots."""
        trace = self.recording.trace(wanted)
        slots: dict[int, Any] = dict(self.recording.scalars())
        slots |= {slot: value for value, slot in self.recording.inputs.items()}
        for storage, placeholder in self.placeholders.items():
            if placeholder.slot in trace.inputs or placeholder.slot in wanted:
                slots[placeholder.slot] = in_logical_order(storage.load())
        return dict(zip(wanted, record_again(trace, slots)))
