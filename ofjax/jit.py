"""TorchScript's decorators, which leave a function as it is: ofjax compiles without them."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def script(obj: T) -> T:
    """The function or module itself."""
    return obj


def ignore(drop: Any = False) -> Callable:
    """A decorator that changes nothing, with or without its parentheses."""
    return drop if callable(drop) else script


def is_scripting() -> bool:
    """Whether TorchScript is running this code, which it never is."""
    return False


def annotate(the_type: Any, the_value: T) -> T:
    """The value itself."""
    return the_value


_script_if_tracing = script_if_tracing = export = unused = script
is_tracing = is_scripting
