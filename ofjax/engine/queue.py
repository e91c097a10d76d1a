"""The queue: ops recorded and not yet run."""

from __future__ import annotations

import contextlib
import operator
import os
import threading
import typing
import weakref
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from ofjax.engine import executors, pending_check
from ofjax.engine.diagnostics import explanation
from ofjax.engine.diagnostics.user_line import users_line
from ofjax.engine.executors import Executor, SealedQueue, Way
from ofjax.engine.kernel import Kernel
from ofjax.engine.pending_check import PendingCheck
from ofjax.engine.place import CPU, META, Location
from ofjax.engine.signals import HeldSignals
from ofjax.engine.trace import TraceBuilder
from ofjax.engine.value import Number, Value, compact, require_x64
from ofjax.engine.xla import runtime
from ofjax.engine.xla.program import MemoryUsage

# Any thread may flush any queue, so recording and flushing both hold this.
LOCK = threading.RLock()

# A launch copies each NumPy input. One that outlives a second launch is moved for good.
_copied_once: weakref.WeakSet[Value] = weakref.WeakSet()
# Every queue that a thread or a pending value still refers to, oldest first.
_queues: weakref.WeakKeyDictionary[Queue, None] = weakref.WeakKeyDictionary()
_forced_executor: Executor | None = None


class Queue(TraceBuilder):
    """The ops recorded for one place since the last cut. It is flushed once, and then `sealed`.

    The queue refers to its results only weakly: those still alive at the flush are its outputs, and
    the rest never take memory.

    One that is made by `overlapped` has an earlier queue, which may still be running. It takes that
    one's results as inputs without waiting, and finishes it before it runs itself.
    """

    def __init__(self, place: Location, executor: Way | None = None) -> None:
        super().__init__()
        self.place = place
        self.executor = executor
        self.inputs: dict[Value, int] = {}
        self.check: PendingCheck | None = None
        self.sealed = False
        self.memory: MemoryUsage | None = None
        # A result that dies takes its reference along, which the collector would have to visit.
        self._results: set[weakref.ref[Value]] = set()
        self._forget = self._results.discard
        self._signature: list[int] = []
        self._lines: list[str] = []
        self._replaced: dict[int, int] = {}
        self._work: SealedQueue | None = None
        self._outputs: list[Value] = []
        self._earlier: Queue | None = None
        self._handed: list[weakref.ref[Value]] = []
        self._register()

    def _register(self) -> None:
        with LOCK:
            _queues[self] = None

    def start_check(self, fault: Value) -> PendingCheck:
        """Give the queue its check."""
        self.check = PendingCheck(fault, [])
        pending_check.unsettled[self.check] = None
        return self.check

    def accepts(self, kernel: Kernel) -> bool:
        return not self.sealed and kernel.place == self.place

    def record(self, kernel: Kernel, operands: Sequence[Value | Number]) -> list[Value]:
        """Append a call, and return its pending results. The caller holds `LOCK`."""
        _, sources, targets = self.append(kernel, operands)
        if explanation.current is not None:
            self._lines.append(users_line())
        self._signature += (kernel.structure, targets.start, *sources)
        if self.check is not None and not self.check.suspect.isdisjoint(sources):
            self.check.suspect.update(targets)
        # Last, so that a call which Ctrl-C has cut short has no outputs, and is never run.
        results, references = [], []
        for spec, slot in zip(kernel.outputs, targets):
            results.append(result := Value(spec, None, self, slot))
            references.append(weakref.ref(result, self._forget))
        self._results.update(references)
        return results

    def slot_of(self, value: Value) -> int:
        """The slot that holds a value, which becomes an input if it is no result of this queue."""
        if value.queue is self:
            return value.slot
        slot = self.inputs.get(value)
        if slot is None:
            data = value.data
            if data is None or isinstance(data, Exception) or value.spec.place != self.place:
                data = self._fetch(value)
            slot = self.inputs[value] = self.new_slot(data)
        return slot

    def _fetch(self, value: Value) -> Any:
        """Compute an input, and bring it to this queue's place."""
        if self._earlier and value.queue is self._earlier and value.spec.place == self.place:
            return None  # `_seal` fills it in.
        data = value.computed() if value.spec.place == META else value.stored()
        if value.spec.place == self.place:
            return data
        if runtime.is_host(self.place):
            return np.asarray(data)
        return jax.device_put(value.computed(), runtime.jax_device(self.place))

    def note_write(self, new: Value, old: Value) -> None:
        """Say that the pending `new` takes the place of `old`.

        It then reuses `old`'s memory if it can, and gives way to `old` if it cannot be computed.
        """
        old_slot = self._replaced.get(old.slot) if old.queue is self else self.inputs.get(old)
        if old_slot is not None and new.spec is old.spec:
            self._replaced[new.slot] = old_slot

    def flush(self, wanted: int | None = None) -> None:
        """Run the queue, perhaps for one slot.

        A failed check raises in the thread that recorded it, now or later. It raises in another
        too, if that wants a slot that depends on the check, or if the first has ended.
        """
        with LOCK:
            self.launch()
            if (check := self.check) is None:
                return
            if check.owner is threading.current_thread() or check.is_abandoned:
                self.check = None
                check.settle()
            else:
                check.raise_for(wanted)

    def overlapped(self) -> Queue:
        """Start this queue, which has no check, and give one to record into while it runs."""
        assert self.check is None
        with LOCK:
            later = Queue(self.place)
            # The user may hold the input of a model's first block, and of no other. If the later
            # queue donates none of what it is handed, they all have one program.
            later._earlier, later._handed = self, list(self._results)
            self.launch(in_background=True)
            return later

    def launch(self, in_background: bool = False) -> None:
        """Run the queue, and leave its check for later. The next call ends a background run."""
        with LOCK:
            if self._earlier is not None:
                self._earlier.launch()
                self._earlier = None
            if not self.entries:
                self.sealed = True
                return
            require_x64()
            with HeldSignals():
                work = self._work = self._work or self._seal()
                if explanation.current is None:
                    executors.run(work, _forced_executor or self.executor, in_background)
                else:
                    with explanation.current.running(work, self._lines):
                        executors.run(work, _forced_executor or self.executor)
                if work.finish is not None:
                    self._keep_moved_inputs(work)
                    return
                self.memory = work.memory
                if work.launched:
                    self._move_inputs_to_xla(work.launched)
                self._publish(work)

    def _seal(self) -> SealedQueue:
        # While this list holds the earlier queue's results, none of them counts as dead.
        handed = [each for each in _alive(self._handed) if each in self.inputs]
        for each in handed:
            self.slots[self.inputs[each]] = each.data
        self._outputs = sorted(_alive(self._results), key=operator.attrgetter("slot"))
        # An input that does not outlive this queue's hold on it is dead, and can be donated.
        inputs = list(zip(map(weakref.ref, self.inputs), self.inputs.values()))
        self.inputs.clear()
        self.sealed, dead = True, []
        for reference, slot in inputs:
            if (value := reference()) is None:
                dead.append(slot)
            else:
                self.inputs[value] = slot
        return SealedQueue(
            self.entries,
            self.slots,
            outputs=tuple([value.slot for value in self._outputs]),
            kept=list(self.inputs.values()),
            dead=tuple(dead),
            replaced=self._replaced,
            signature=tuple(self._signature),
            place=self.place,
            is_doubtful=any(isinstance(value.data, Exception) for value in handed),
        )

    def _move_inputs_to_xla(self, launched: list[int]) -> None:
        for value, slot in self.inputs.items():
            if isinstance(value.data, np.ndarray) and slot in launched:
                if value in _copied_once:
                    value.data = jax.device_put(
                        value.data, runtime.jax_device(value.spec.place or CPU)
                    )
                _copied_once.add(value)

    def _keep_moved_inputs(self, work: SealedQueue) -> None:
        """The next queue may read the same inputs, and would move them again."""
        for value, slot in self.inputs.items():
            if type(value.data) is np.ndarray and isinstance(work.slots[slot], jax.Array):
                value.data = work.slots[slot]

    def _publish(self, work: SealedQueue) -> None:
        """Hand the results to their values and let go of everything; then raise any failure."""
        failure = None
        for value in self._outputs:
            data = work.slots[value.slot]
            if isinstance(data, Exception):
                failure = failure or data
                old = work.slots[work.replaced.get(value.slot, value.slot)]
                if not isinstance(old, Exception):
                    with contextlib.suppress(RuntimeError):  # XLA may have used it up.
                        data = np.array(old)
            value.data = compact(data) if type(data) is np.ndarray else data
            value.queue = None
        if (check := self.check) is not None:
            spoiled = check.suspect - check.restored
            check.spoiled = [weakref.ref(value) for value in self._outputs if value.slot in spoiled]
            if isinstance(check.fault.data, Exception):  # It is raised below, and once is enough.
                pending_check.unsettled.pop(check, None)
                self.check = None
        self.entries, self.slots, self.inputs, self._outputs, self._work = [], [], {}, [], None
        self._results.clear()
        if failure is not None:
            raise failure


def _alive(references: Collection[weakref.ref[Value]]) -> list[Value]:
    return [value for reference in list(references) if (value := reference()) is not None]


def synchronize() -> None:
    """Run every pending op of every thread, and wait for the results."""
    with LOCK:
        for queue in list(_queues):
            queue.flush()
        pending_check.settle_abandoned()
    runtime.wait()


@contextlib.contextmanager
def use_executor(executor: Executor) -> Iterator[None]:
    """Run all work inside the block, in every thread, in one way: for tests and for debugging.

    `"numpy"` evaluates each op with NumPy where it can, `"op_by_op"` compiles a program for each
    op, and `"fused"` compiles one for each queue, even a new one. `"padded"` does that too, with
    padding on every axis that can have some.

    >>> with flow.engine.use_executor("fused"):
    ...     before = flow.engine.statistics()
    ...     total = (flow.tensor([1.0, 2.0]) * 2).sum().item()
    >>> (flow.engine.statistics() - before).fused_ops
    2
    """
    global _forced_executor
    if executor not in typing.get_args(Executor):
        raise ValueError(f"executor must be one of {typing.get_args(Executor)}, not {executor!r}")
    synchronize()
    previous, _forced_executor = _forced_executor, executor
    try:
        yield
        synchronize()
    finally:
        _forced_executor = previous


def _before_fork() -> None:
    LOCK.acquire()
    # An error would be lost here. It stays with its values, or with its queue's check.
    for queue in list(_queues):
        with contextlib.suppress(Exception):
            queue.launch()
            if queue.check is not None:
                queue.check.resolve()
    runtime.wait()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )
