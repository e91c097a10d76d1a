"""The switches that say whether ops are recorded on the tape."""

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from ofjax.core.context import context

F = TypeVar("F", bound=Callable[..., Any])


def is_grad_enabled() -> bool:
    """Whether this thread records ops for `backward`."""
    return context.grad_enabled


class GradMode:
    """Sets the grad mode inside a `with` block, or inside the function that it decorates."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._outer: list[bool] = []

    def __enter__(self) -> None:
        self._outer.append(context.grad_enabled)
        context.grad_enabled = self._enabled

    def __exit__(self, *exception: object) -> None:
        context.grad_enabled = self._outer.pop()

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a function in this mode. Ctrl-C can stop an `__exit__`, but not this `finally`."""
        outer = context.grad_enabled
        try:
            context.grad_enabled = self._enabled
            return function(*args, **kwargs)
        finally:
            context.grad_enabled = outer

    def __call__(self, function: F) -> F:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            return self.run(function, *args, **kwargs)

        @functools.wraps(function)
        def generate(*args: Any, **kwargs: Any) -> Generator:
            # The mode holds while the generator runs, and not while it is suspended.
            generator, sent = function(*args, **kwargs), None
            while True:
                try:
                    with GradMode(self._enabled):
                        item = generator.send(sent)
                except StopIteration as stop:
                    return stop.value
                sent = yield item

        return cast(F, generate if inspect.isgeneratorfunction(function) else call)


class _NamedMode(GradMode):
    """As a decorator, it may go without its parentheses."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls()(*args) if args and callable(args[0]) else super().__new__(cls)


class no_grad(_NamedMode):
    """Record nothing for `backward`.

    >>> w = flow.ones(2, requires_grad=True)
    >>> with flow.no_grad():
    ...     (w * 2).requires_grad
    False
    """

    def __init__(self) -> None:
        super().__init__(False)


class enable_grad(_NamedMode):
    """Record for `backward` again, inside `no_grad`."""

    def __init__(self) -> None:
        super().__init__(True)


class inference_mode(_NamedMode):
    """`no_grad` if `mode` is true, and `enable_grad` if not."""

    def __init__(self, mode: bool = True) -> None:
        super().__init__(not mode)


class set_grad_enabled(GradMode):
    """Set the grad mode: for good as a bare call, or for a block or a decorated function."""

    def __init__(self, is_train: bool = True) -> None:
        super().__init__(bool(is_train))
        super().__enter__()

    def __enter__(self) -> None:
        if not self._outer:
            super().__enter__()

    def __call__(self, function: F) -> F:
        self.__exit__()
        return super().__call__(function)
