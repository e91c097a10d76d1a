"""Runs one program on the CPU while Python goes on.

XLA's own asynchronous launches are for all programs or none, and slow a loop of small steps by a
third. So a thread makes the call. It needs the GIL to get into XLA, and would wait 5 ms each time
that it had to take it from a busy caller. So the caller sleeps until the thread has the GIL, and
nothing that lets go of it, such as copying a NumPy argument, is left for the thread to do.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from ofjax.engine.place import Location
from ofjax.engine.xla import runtime, thread_pool

# Its thread starts with the first call. A forked process cannot use XLA, and so makes none.
_pool = ThreadPoolExecutor(1, "ofjax-launch")


def start(executable: Callable[..., Any], arguments: Sequence[Any]) -> Future:
    """Call an executable on JAX arrays, and return once it is running."""
    has_started = threading.Lock()
    has_started.acquire()

    def call() -> Any:
        has_started.release()
        return executable(*arguments)

    results = _pool.submit(call)
    has_started.acquire()
    return results


def is_possible(place: Location) -> bool:
    """Whether a place is the host's, and this process has a second core for XLA."""
    return runtime.is_host(place) and runtime.is_usable() and thread_pool.size() > 1


def moved(array: Any, place: Location) -> jax.Array:
    """An argument as a JAX array."""
    is_numpy = isinstance(array, np.ndarray | np.generic)
    return jax.device_put(array, runtime.jax_device(place)) if is_numpy else array


@lru_cache(maxsize=16)
def moved_scalars(data: bytes, dtype: np.dtype, place: Location) -> jax.Array:
    """`moved` for a program's numbers. They are the same for each block, and never donated."""
    return moved(np.frombuffer(data, dtype), place)
