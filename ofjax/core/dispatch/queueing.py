"""Appends to this thread's queue, and decides where to cut it."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from ofjax.core.context import context
from ofjax.engine import pending_check
from ofjax.engine.diagnostics import explanation
from ofjax.engine.executors import MAX_OPS, Way
from ofjax.engine.kernel import Kernel
from ofjax.engine.place import CPU, META, Place
from ofjax.engine.queue import LOCK, Queue
from ofjax.engine.spmd.global_kernel import ImmediateKernel
from ofjax.engine.trace import Slots, Trace
from ofjax.engine.value import Meta, Number, Spec, Value
from ofjax.engine.xla import runtime

# Pending results take no memory, but a queue keeps the data that it was given alive.
MAX_HOST_BYTES = 2**28


def record(kernel: Kernel, operands: Sequence[Value | Number]) -> list[Value]:
    """Queue one call, and return its pending results. One that may communicate runs now."""
    with LOCK:
        queue = context.queue
        if queue.accepts(kernel):
            results = queue.record(kernel, operands)
        elif kernel.place == META:
            return list(map(Meta, kernel.outputs))
        elif not isinstance(kernel, ImmediateKernel):
            results = _queue_for(kernel).record(kernel, operands)
        elif kernel.queued is None:
            results = kernel.run(operands)
        else:
            results = kernel.record_on(_queue_for(kernel.queued), operands)
    if context.region is not None:
        context.region.log(kernel, operands, results)
    return results


def _queue_for(kernel: Kernel) -> Queue:
    if not context.queue.accepts(kernel):
        context.queue.flush()
        context.queue = Queue(kernel.place, context.executor)
    return context.queue


def record_again(trace: Trace, slots: Slots) -> list[Any]:
    """Queue the calls of a trace on the values in `slots`, and return its outputs."""
    return trace.evaluate(slots, lambda entry, operands: record(entry.kernel, operands))


def host_value(array: np.ndarray, place: Place = CPU) -> Value:
    """A value that takes over an array, which nobody may write to afterwards."""
    if place == META:
        return Meta(Spec(array.shape, array.dtype, place))
    context.host_bytes += array.nbytes
    data = array if runtime.is_host(place) else jax.device_put(array, runtime.jax_device(place))
    return Value(Spec(array.shape, array.dtype, place), data)


def transferred(value: Value, place: Place) -> Value:
    """A copy of a local value on another device. It compiles nothing, and waits for no GPU."""
    if place == META:
        return Meta(value.spec.at(place))
    if value.spec.place == META:
        value.computed()
    if place == CPU:
        before_read()
    if runtime.is_host(place):
        return Value(value.spec.at(place), np.asarray(value.stored()))
    return Value(value.spec.at(place), jax.device_put(value.computed(), runtime.jax_device(place)))


def cut_if_due(is_forward: bool) -> None:
    """Before an op: cut a queue that is full, or that holds a whole forward and backward pass."""
    if is_forward and context.after_backward:
        cut(cause="a forward op after backward()")
    elif len(context.queue.entries) >= MAX_OPS or context.host_bytes > MAX_HOST_BYTES:
        cut(cause="the cap on a queue")


def cut(*, ends_step: bool = False, cause: str | None = None) -> None:
    """Run what this thread has queued. Inside a Graph's build, do nothing.

    A failed check raises here. After a whole step, though, every write is guarded already, so an
    accelerator is not waited for. Its check is settled at the next read, at a cut within the next
    step, or once that step has been launched. So Python can stay a step ahead.
    """
    if context.capture is not None:
        return
    context.after_backward, context.host_bytes = False, 0
    queue, later = context.queue, None
    if explanation.current is not None and queue.entries:
        explanation.current.cause = cause
    if ends_step and queue.place != CPU:
        queue.launch()
        later, queue.check = queue.check, None
    else:
        queue.flush()
    if later is not None or not ends_step:
        earlier, context.unsettled = context.unsettled, later
        if earlier is not None:
            earlier.settle()


def before_read() -> None:
    """Raise the error of a queue that nobody has waited for, or that is left from a thread."""
    if context.queue.sealed and context.queue.check is not None:
        context.queue.flush()
    check, context.unsettled = context.unsettled, None
    if check is not None:
        check.settle()
    if pending_check.unsettled:
        with LOCK:
            pending_check.settle_abandoned()


@contextlib.contextmanager
def separate_step(executor: Way) -> Iterator[None]:
    """Keep the block's ops out of the queues before and after it, and run them in a given way."""
    if not context.queue.sealed:
        # A check in the midst of a step is waited for, or the rest of it would go unguarded.
        cut(ends_step=context.queue.check is None)
    outer, context.executor = context.executor, executor
    try:
        yield
    finally:
        context.executor = outer
    cut(ends_step=True)
