"""Counts of what the engine has done."""

from __future__ import annotations

from dataclasses import astuple, dataclass, replace


@dataclass
class Statistics:
    """Counts since the process started. Subtract two readings to see what a stretch of code did.

    Attributes:
        traces: Ops traced by JAX, to learn their result shapes and their jaxpr.
        compiles: XLA programs compiled, or loaded from the disk cache.
        lowerings: The programs among them that had to be traced and lowered.
        cache_hits: Launches whose program was already in memory.
        launches: XLA programs run.
        region_launches: Those that ran a region, which is only a part of its queue.
        padded_launches: Those that serve many sizes, and so ran at their bounds.
        background_launches: Those that ran on the CPU while Python recorded the next ops.
        communications: Programs run together with other ranks, because they have collectives.
        donated_buffers: Dead inputs whose memory a launch was offered for its outputs.
        numpy_ops: Ops evaluated with NumPy.
        op_by_op_ops: Ops run as an XLA program of their own.
        fused_ops: Ops run inside the program of a region or a queue. A Graph call is one op.
    """

    traces: int = 0
    compiles: int = 0
    cache_hits: int = 0
    launches: int = 0
    communications: int = 0
    donated_buffers: int = 0
    numpy_ops: int = 0
    op_by_op_ops: int = 0
    fused_ops: int = 0
    lowerings: int = 0
    region_launches: int = 0
    padded_launches: int = 0
    background_launches: int = 0

    def __sub__(self, earlier: Statistics) -> Statistics:
        return Statistics(*(now - then for now, then in zip(astuple(self), astuple(earlier))))


counters = Statistics()


def statistics() -> Statistics:
    """Report compiles, cache hits, and how many ops each executor has run.

    >>> flow.engine.synchronize()
    >>> before = flow.engine.statistics()
    >>> (flow.tensor([1.0, 2.0]) * 2).tolist()
    [2.0, 4.0]
    >>> spent = flow.engine.statistics() - before
    >>> spent.numpy_ops, spent.compiles
    (1, 0)
    """
    return replace(counters)
