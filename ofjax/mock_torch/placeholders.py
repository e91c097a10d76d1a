"""Names that libraries import from PyTorch, for features that ofjax lacks. They raise when used."""

from collections.abc import Callable
from typing import Any, NoReturn


def _refuse(name: str) -> NoReturn:
    raise NotImplementedError(
        f"{name} exists under mock_torch only so that libraries can be imported. "
        'See "What is missing" in ofjax\'s manual, at docs/pytorch.md'
    )


def unavailable_function(name: str) -> Callable[..., NoReturn]:
    """A function that raises when it is called."""

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        _refuse(name)

    refuse.__module__, _, refuse.__name__ = name.rpartition(".")
    return refuse


def unavailable_class(name: str) -> Any:
    """A class for annotations, `isinstance` and lists of bases, which raises when it is called."""
    module, _, own = name.rpartition(".")
    return type(own, (), {"__module__": module, "__new__": unavailable_function(name)})
