"""Spreads NumPy's work over the cores. NumPy releases the GIL, so threads will do.

BLAS has threads of its own, but they spin for a tenth of a second after each product. That halves
the speed of an XLA program or a compile that follows. So BLAS gets one thread, and ours sleep.
"""

import contextlib
import functools
import itertools
import operator
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
Block = tuple[slice, slice]

# Waking a thread takes as long as a pass over some 100,000 elements.
MIN_ELEMENTS = 2**17
_BLOCK = 2**19  # Elements that stay in the cache.

_threads = 1


@functools.cache
def _blas() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextlib.contextmanager
def in_place_of_blas() -> Iterator[None]:
    """Inside this, `each` has the threads that BLAS had, and so follows `set_num_threads`."""
    global _threads
    counts = [library.get_num_threads() for library in _blas()]
    _threads = min(counts, default=1)
    try:
        for library in _blas():
            library.set_num_threads(1)
        yield
    finally:
        _threads = 1
        for library, count in zip(_blas(), counts):
            library.set_num_threads(count)


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A fork has lost its parent's threads, and gets a pool of its own."""
    return ThreadPoolExecutor(os.cpu_count(), "ofjax-numpy", lambda: np.seterr(all="ignore"))


def each(function: Callable[[T], Any], items: Sequence[T]) -> None:
    """Call a function on all the items. Whichever thread is free takes the next."""
    remaining = iter(items)

    def work() -> None:
        for item in remaining:
            function(item)

    helpers = []
    with contextlib.suppress(RuntimeError):  # The pool takes no work once the process is ending.
        helpers += [_pool(os.getpid()).submit(work) for _ in range(min(_threads, len(items)) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()


def total(function: Callable[[T], np.ndarray], items: Sequence[T]) -> np.ndarray:
    """The sum of a function's new arrays. Each thread has fixed items, so that the bits repeat."""
    shares, totals = split(len(items), min(_threads, len(items))), {}

    def add_up(share: slice) -> None:
        totals[share.start] = functools.reduce(operator.iadd, map(function, items[share]))

    each(add_up, shares)
    return functools.reduce(operator.iadd, [totals[share.start] for share in shares])


def blocks(samples: int, rows: int, elements: int) -> list[Block]:
    """Several samples at a time, or several rows of one: in equal blocks, which come in pairs."""
    count = 2 * -(-elements // (2 * _BLOCK)) if elements > MIN_ELEMENTS else 1
    if count <= samples or not elements:
        return [(part, slice(0, rows)) for part in split(samples, count)]
    return list(
        itertools.product(split(samples, samples), split(rows, min(-(-count // samples), rows)))
    )


def parts(length: int, elements: float) -> list[slice]:
    """An axis in as many parts as so much work is worth."""
    return split(length, max(min(_threads, length, int(elements // MIN_ELEMENTS)), 1))


def split(length: int, count: int) -> list[slice]:
    """An axis in so many parts, as equal as they can be."""
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def elementwise(function: Callable[..., Any], out: np.ndarray, *arrays: np.ndarray) -> np.ndarray:
    """`function(*arrays, out=out)`, with broadcasting. Each thread gets a run of memory."""
    lengths = [abs(stride) * (size > 1) for stride, size in zip(out.strides, out.shape)]
    axis = lengths.index(max(lengths)) - out.ndim

    def compute(part: slice) -> None:
        key: Any = (..., part, *[slice(None)] * (-1 - axis))
        function(
            *[x[key] if x.ndim >= -axis and x.shape[axis] > 1 else x for x in arrays], out=out[key]
        )

    each(compute, parts(out.shape[axis], out.size))
    return out


def copy(out: np.ndarray, source: np.ndarray) -> np.ndarray:
    """`out[...] = source`."""
    if out.size >= 2 * MIN_ELEMENTS:
        return elementwise(lambda part, out: np.copyto(out, part), out, source)
    out[...] = source
    return out


def row_major(x: np.ndarray) -> np.ndarray:
    """The array, or if it is in another order a copy."""
    return x if x.flags.c_contiguous else copy(np.empty(x.shape, x.dtype), x)
