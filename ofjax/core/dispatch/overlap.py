"""Cuts the queue between a model's blocks, so that some run while Python records the next.

In decoding, a block takes about as long to record as to run, and the read of each token would make
the two take turns. Cuts at the ends of blocks give equal queues, and so one program.
"""

import weakref
from collections.abc import Collection, Iterator
from typing import TypeVar

from ofjax.core.context import context
from ofjax.core.dispatch.queueing import cut
from ofjax.engine.diagnostics import explanation
from ofjax.engine.policy.ledger import pays_to_overlap
from ofjax.engine.queue import LOCK, Queue
from ofjax.engine.xla import background

T = TypeVar("T")

# A stage is as many blocks as have this many ops, since each costs half a millisecond to hand over.
# A count, unlike a cost, stays the same as a cache grows.
_MIN_OPS = 90
_CAUSE = "the end of a block"


def overlapped(blocks: Collection[T]) -> Iterator[T]:
    """Yield a model's blocks, and start each stage of them for which that pays."""
    if (first := next(iter(blocks), None)) is None:  # An empty list, or an empty place in one.
        yield from blocks
        return
    if context.overlapped is not None and context.overlapped() is first and _may_cut():
        _start_stage()  # The ops before it would give the first stage a program of its own.
    queue, count = context.queue, len(context.queue.entries)
    for block in blocks:
        yield block
        entries, start = context.queue.entries, count if context.queue is queue else 0
        if len(entries) - start < _MIN_OPS:
            continue
        if _may_cut() and pays_to_overlap([entry.kernel for entry in entries[start:]]):
            context.overlapped = weakref.ref(first)
            _start_stage()
        queue, count = context.queue, len(context.queue.entries)


def _may_cut() -> bool:
    """With gradients, a cut would store residuals that a fused step never makes."""
    queue = context.queue
    is_free = not (context.grad_enabled or queue.sealed or queue.executor) and type(queue) is Queue
    return is_free and background.is_possible(queue.place)


def _start_stage() -> None:
    with LOCK:
        if context.queue.check is not None:  # Later ops must not use what the check may spoil.
            cut(cause=_CAUSE)
            return
        if explanation.current is not None and context.queue.entries:
            explanation.current.cause = _CAUSE
        context.queue, context.host_bytes = context.queue.overlapped(), 0
