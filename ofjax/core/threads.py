"""The number of threads. It is a hint: XLA and BLAS size their pools by the cores."""

import os

_wanted = os.cpu_count() or 1


def set_num_threads(num: int) -> None:
    """Note how many threads an op should use. To limit them, limit the process's cores."""
    global _wanted
    if num < 1:
        raise ValueError(f"the number of threads must be positive, not {num}")
    _wanted = num


def get_num_threads() -> int:
    """The number from `set_num_threads`, or else that of the cores."""
    return _wanted
