"""How many threads compute on the CPU: those of XLA's pool, and those of NumPy's BLAS."""

import operator
import warnings

from ofjax.engine.queue import LOCK
from ofjax.engine.xla import runtime, thread_pool


def set_num_threads(num: int) -> None:
    """Have ops on the CPU use this many threads. Call it before the first computation.

    XLA cannot resize a pool that it has used. A later call warns, and limits only BLAS.
    """
    # Only this call needs them. SciPy has a BLAS of its own, which XLA would load later.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import threadpool_limits

    num = _checked(num)
    with LOCK:
        runtime.resize_thread_pool(num)
    size = thread_pool.size()
    threadpool_limits(min(num, size), user_api="blas")
    if size != num:
        warnings.warn(
            f"set_num_threads({num}) comes too late for XLA, which has computed already and keeps "
            f"its {size} threads. Call it right after the import, or set OMP_NUM_THREADS.",
            RuntimeWarning,
            stacklevel=2,
        )


def get_num_threads() -> int:
    """How many threads an op on the CPU may use.

    >>> flow.set_num_threads(count := flow.get_num_threads())
    >>> flow.get_num_threads() == count
    True
    """
    return thread_pool.size()


def set_num_interop_threads(num: int) -> None:
    """Allow at most this many threads to launch ops. Any limit holds, as ops run in turn."""
    _checked(num)


def get_num_interop_threads() -> int:
    """One: a thread's queues run in turn, and the ops that overlap share `get_num_threads`."""
    return 1


def _checked(num: int) -> int:
    if isinstance(num, bool) or not hasattr(num, "__index__"):
        raise TypeError(f"the number of threads must be an int, not {num!r}")
    if num < 1:
        raise ValueError(f"the number of threads must be positive, not {num}")
    return operator.index(num)
