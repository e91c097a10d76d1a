"""The error for a name that ofjax does not have."""

from collections.abc import Callable
from typing import Any, NoReturn

_ADVICE = 'If OneFlow has it, see "Absent" in ofjax\'s manual, at docs/compatibility.md'


def absent_from(module: str) -> Callable[[str], NoReturn]:
    """A module's `__getattr__`. Hide it from type checkers, which would then pass any name."""

    def refuse(name: str) -> NoReturn:
        public = module.replace("ofjax", "oneflow", 1)
        raise AttributeError(f"module {public!r} has no attribute {name!r}. {_ADVICE}")

    return refuse


class Absent:
    """Stands in a class for a member that is left out. A `__getattr__` would slow every access."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._message = f"{owner.__name__!r} object has no attribute {name!r}. {_ADVICE}"

    def __get__(self, instance: Any, owner: type | None = None) -> NoReturn:
        raise AttributeError(self._message)
