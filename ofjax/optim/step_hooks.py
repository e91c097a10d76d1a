"""Functions that run before and after an optimizer's `step`."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ofjax.core.hooks import RemovableHandle

F = TypeVar("F", bound=Callable[..., Any])


def hooks_of(optimizer: object, event: str) -> list[Callable[..., Any]]:
    """The hooks for an event, in order."""
    return list(vars(optimizer).get(f"_{event}_hooks", {}).values())


def add_hook(optimizer: object, event: str, hook: Any, prepend: bool = False) -> RemovableHandle:
    """Register a hook. Their dict is made here, as wrappers of optimizers often skip `__init__`."""
    hooks = vars(optimizer).setdefault(f"_{event}_hooks", {})
    earlier = list(hooks) if prepend else []
    handle = RemovableHandle(hooks, hook)
    hooks.update({key: hooks.pop(key) for key in earlier})
    return handle


def runs_hooks(step: F) -> F:
    """A `step` that calls the hooks, unless it is reached through a subclass's `super().step()`."""
    if getattr(step, "hooked_step", None) is step:
        return step

    @functools.wraps(step)
    def hooked(self: Any, *args: Any, **kwargs: Any) -> Any:
        if type(self).step is not hooked:
            return step(self, *args, **kwargs)
        args = (self, *args)
        for hook in hooks_of(self, "before_step"):
            args, kwargs = hook(self, args, kwargs) or (args, kwargs)
        result = step(*args, **kwargs)
        for hook in hooks_of(self, "after_step"):
            hook(self, args, kwargs)
        return result

    vars(hooked)["hooked_step"] = hooked
    return cast(F, hooked)
