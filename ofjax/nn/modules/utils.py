"""The readers of per-axis arguments that model libraries import from this path."""

from collections.abc import Callable, Iterable
from typing import Any


def _ntuple(n: int) -> Callable[[Any], tuple]:
    """A function that repeats a single value `n` times, and makes a tuple of any iterable."""
    return lambda value: tuple(value) if isinstance(value, Iterable) else (value,) * n


_single = _ntuple(1)
_pair = _ntuple(2)
_triple = _ntuple(3)
_quadruple = _ntuple(4)
