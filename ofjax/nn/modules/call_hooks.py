"""The methods of `Module` that add hooks to its calls, and the call that runs them."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ofjax.core.autodiff.grad_mode import is_grad_enabled
from ofjax.core.hooks import RemovableHandle
from ofjax.nn.modules.backward_hooks import BackwardHookCall

if TYPE_CHECKING:
    from ofjax.nn.modules.module import Module


@dataclass(frozen=True)
class _Marked:
    """A hook with options. One without any is stored bare, where libraries look for their own."""

    hook: Callable
    with_kwargs: bool = False
    always_call: bool = False
    before_backward: bool = False

    def __call__(self, *args: Any) -> Any:
        return self.hook(*args)


def _add(hooks: dict, hook: Callable, prepend: bool, **options: bool) -> RemovableHandle:
    if callable(hook) and any(options.values()):
        hook = _Marked(hook, **options)
    return RemovableHandle(hooks, hook, prepend)


def _has(hook: Callable, option: str) -> bool:
    return isinstance(hook, _Marked) and getattr(hook, option)


def register_forward_pre_hook(
    self: Module, hook: Callable, *, prepend: bool = False, with_kwargs: bool = False
) -> RemovableHandle:
    """Call `hook(module, args)` before `forward`. What it returns replaces the arguments.

    With `with_kwargs` it is `hook(module, args, kwargs)`, and returns both or None. `prepend` puts
    it before the hooks that are there.
    """
    return _add(self._forward_pre_hooks, hook, prepend, with_kwargs=with_kwargs)


def register_forward_hook(
    self: Module,
    hook: Callable,
    *,
    prepend: bool = False,
    with_kwargs: bool = False,
    always_call: bool = False,
) -> RemovableHandle:
    """Call `hook(module, args, result)` after `forward`. It may return a new result.

    With `with_kwargs` it is `hook(module, args, kwargs, result)`. With `always_call` it also runs
    if the call raises, with None for a result that was never made.
    """
    options = {"with_kwargs": with_kwargs, "always_call": always_call}
    return _add(self._forward_hooks, hook, prepend, **options)


def register_full_backward_pre_hook(
    self: Module, hook: Callable, prepend: bool = False
) -> RemovableHandle:
    """Call `hook(module, output_grads)` when a backward pass arrives. It may return new ones."""
    # One collection for both kinds, so that a call without hooks has one less to look at.
    return _add(self._backward_hooks, hook, prepend, before_backward=True)


def register_full_backward_hook(
    self: Module, hook: Callable, prepend: bool = False
) -> RemovableHandle:
    """Call `hook(module, input_grads, output_grads)` in each backward pass through the module.

    What it returns replaces the gradients of the positional arguments.
    """
    return _add(self._backward_hooks, hook, prepend)


def backward_pre_hooks(self: Module) -> dict[int, Callable]:
    """The hooks from `register_full_backward_pre_hook`."""
    hooks = self._backward_hooks.items()
    return {key: hook for key, hook in hooks if _has(hook, "before_backward")}


def call_with_hooks(module: Module, args: tuple, kwargs: dict[str, Any]) -> Any:
    """Run `forward` between the module's hooks."""
    result = watch = None
    started: set[int] = set()

    def run_after(key: int, hook: Callable) -> Any:
        started.add(key)
        inputs = (args, kwargs) if _has(hook, "with_kwargs") else (args,)
        return hook(module, *inputs, result)

    try:
        for hook in list(module._forward_pre_hooks.values()):
            args, kwargs = _run_before(hook, module, args, kwargs)
        if module._backward_hooks and is_grad_enabled():
            before = backward_pre_hooks(module)
            after = [hook for key, hook in module._backward_hooks.items() if key not in before]
            watch = BackwardHookCall(module, list(before.values()), after)
            args = watch.inputs(args)
        result = module.forward(*args, **kwargs)
        for key, hook in list(module._forward_hooks.items()):
            if (changed := run_after(key, hook)) is not None:
                result = changed
    except Exception:
        for key, hook in list(module._forward_hooks.items()):
            if key not in started and _has(hook, "always_call"):
                try:
                    run_after(key, hook)
                except Exception as error:  # The first error is the one to report.
                    warnings.warn(f"a hook raised {error!r} after its call failed", stacklevel=3)
        raise
    return result if watch is None else watch.outputs(result)


def _run_before(hook: Callable, module: Module, args: tuple, kwargs: dict) -> tuple[tuple, dict]:
    if not _has(hook, "with_kwargs"):
        if (changed := hook(module, args)) is None:
            return args, kwargs
        return changed if isinstance(changed, tuple) else (changed,), kwargs
    if (changed := hook(module, args, kwargs)) is None:
        return args, kwargs
    if not isinstance(changed, tuple) or len(changed) != 2:
        raise RuntimeError(
            f"a pre-hook with kwargs must return (args, kwargs) or None, but gave {changed!r}"
        )
    return changed
