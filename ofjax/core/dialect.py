"""Members of the shared classes that mean one thing in OneFlow, and another in PyTorch.

`torch.Tensor` under the mock is `flow.Tensor`, so an object cannot say which meaning is wanted.
The calling code does, by what its module has imported. PyTorch's forms are all in
`mock_torch/dialect`, and until that is loaded every member is OneFlow's.
"""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


class PyTorchModule(ModuleType):
    """One of the modules that `import torch` gives under the mock."""


_is_mock_on = False
# By the id of a module's globals: those globals, how many they were, and the answer.
_answers: dict[int, tuple[dict[str, Any], int, bool]] = {}
_MOST_ANSWERS = 4096


def note_mock(is_on: bool) -> None:
    """Set the dialect of code that has imported both frameworks, or neither."""
    global _is_mock_on
    _is_mock_on = is_on
    _answers.clear()


def speaks_pytorch(namespace: dict[str, Any]) -> bool:
    """Whether code with these globals gets PyTorch's forms."""
    known = _answers.get(id(namespace))
    if known is None or known[1] != len(namespace):
        if len(_answers) > _MOST_ANSWERS:
            _answers.clear()
        known = _answers[id(namespace)] = namespace, len(namespace), _decide(namespace)
    return known[2]


def _decide(namespace: dict[str, Any]) -> bool:
    if str(namespace.get("__name__")).partition(".")[0] == "ofjax":
        return False
    # `isinstance` would ask each value for its `__class__`, which wakes lazy proxies.
    modules = [item for item in list(namespace.values()) if issubclass(type(item), ModuleType)]
    has_pytorch = any(isinstance(module, PyTorchModule) for module in modules)
    paths = [vars(module).get("__name__", "").split(".") for module in modules]
    has_oneflow = any(path[0] == "ofjax" and "mock_torch" not in path for path in paths)
    return _is_mock_on if has_pytorch == has_oneflow else has_pytorch


def varies(method: F) -> F:
    """Mark a method, or a property's getter, to which `in_pytorch` gives a second form."""
    pytorch_form: Callable[..., Any] | None = None

    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        if pytorch_form is not None and speaks_pytorch(sys._getframe(1).f_globals):
            return pytorch_form(*args, **kwargs)
        return method(*args, **kwargs)

    def register(form: Callable[..., Any]) -> None:
        nonlocal pytorch_form
        pytorch_form = form

    vars(call)["register"] = register
    return cast(F, call)


def in_pytorch(*members: Any) -> Callable[[F], F]:
    """Make a function PyTorch's form of members that vary. Inside it, they are OneFlow's."""

    def decorate(form: F) -> F:
        for member in members:
            getattr(member, "fget", member).register(form)
        return form

    return decorate


class varies_as_property:
    """As `varies`, for a method without arguments that in PyTorch is a property."""

    def __init__(self, method: Callable[[Any], Any]) -> None:
        self._method = method
        self._getter: Callable[[Any], Any] | None = None

    def register(self, getter: Callable[[Any], Any]) -> None:
        self._getter = getter

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is not None and self._getter and speaks_pytorch(sys._getframe(1).f_globals):
            return self._getter(instance)
        return self._method.__get__(instance, owner)

    def __set__(self, instance: Any, value: Any) -> None:
        if not self._getter or not speaks_pytorch(sys._getframe(1).f_globals):
            raise AttributeError(f"{self._method.__name__} is a method, and cannot be assigned to")
        self._getter(instance)[...] = value
