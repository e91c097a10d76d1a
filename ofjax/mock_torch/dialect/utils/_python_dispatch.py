"""Tensors that wrap others, of which ofjax has none."""

from typing import Any


def is_traceable_wrapper_subclass(t: Any) -> bool:
    """False."""
    return False
