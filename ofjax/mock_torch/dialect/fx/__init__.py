"""The mark that libraries put on functions, for PyTorch's tracer to leave them whole."""

from typing import TypeVar

T = TypeVar("T")


def wrap(fn_or_name: T) -> T:
    """The function itself. ofjax's tracer looks inside it, and raises where it cannot."""
    return fn_or_name
