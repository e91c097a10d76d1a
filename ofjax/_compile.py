"""`compile`: eager code whose queues become programs at once, and not when that has paid."""

import functools
from collections.abc import Callable
from typing import Any

from ofjax._tensor import Tensor
from ofjax.core import trees
from ofjax.core.context import context
from ofjax.core.dispatch.queueing import separate_step
from ofjax.engine.executors import Way
from ofjax.engine.queue import LOCK, Queue
from ofjax.func.batch import next_serial
from ofjax.nn.modules.module import Module

_MODES = ("default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


def compile(
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str | None = None,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    name: str | None = None,
    disable: bool = False,
    recompile_limit: int | None = None,
    isolate_recompiles: bool = False,
) -> Any:
    """A module or a function that does the same, and is compiled from its first call.

    Its Python runs at every call, so it may read values and branch on them. Sizes that vary are
    padded, unless `dynamic` is False, which compiles each shape. `disable` returns the model
    itself. The other options are hints without effect. Without a model, this is a decorator.

    >>> model = flow.compile(nn.Linear(2, 3))
    >>> model(flow.ones(2)).shape, list(model.state_dict())
    (oneflow.Size([3]), ['_orig_mod.weight', '_orig_mod.bias'])
    """
    if backend is not None and not isinstance(backend, str):
        raise TypeError(f"compile always uses XLA, and cannot call the backend {backend!r}")
    if mode is not None and mode not in _MODES:
        raise RuntimeError(f"compile: mode must be one of {_MODES}, not {mode!r}")
    way: Way = "fused" if dynamic is False else "compiled"

    def compiled(model: Callable[..., Any]) -> Any:
        if not callable(model):
            raise TypeError(f"compile takes a module or a function, not a {type(model).__name__}")
        if disable:
            return model
        if isinstance(model, Module):
            return OptimizedModule(model, way)

        @functools.wraps(model)
        def call(*args: Any, **kwargs: Any) -> Any:
            return _call(way, model, args, kwargs)

        return call

    return compiled if model is None else compiled(model)


def _call(way: Way, function: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> Any:
    if context.capture is not None or context.executor is not None:
        return function(*args, **kwargs)  # Whatever is around the call decides how it runs.
    start = next_serial()
    with separate_step(way):
        result = function(*args, **kwargs)
    for _, leaf in trees.leaves(result):
        if isinstance(leaf, Tensor) and leaf.grad_fn and leaf.grad_fn.serial > start:
            leaf.register_hook(functools.partial(_compile_backward, way))
    return result


def _compile_backward(way: Way, grad: Tensor) -> None:
    """Set the way of the queue that the rest of the backward pass joins."""
    with LOCK:
        if context.queue.sealed and not grad.is_global:
            context.queue.flush()  # Its check may still be to raise.
            context.queue = Queue(grad._place)
        context.queue.executor = way


class OptimizedModule(Module):
    """What `compile` makes of a module. That is its `_orig_mod`, whose attributes it passes on."""

    _orig_mod: Module

    def __init__(self, module: Module, way: Way) -> None:
        super().__init__()
        self._way = way
        self._orig_mod = module

    @property
    def training(self) -> bool:
        """The mode of the original."""
        return self._orig_mod.training

    @training.setter
    def training(self, mode: bool) -> None:
        if "_orig_mod" in self._modules:
            self._orig_mod.training = mode

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Call the original, with its hooks."""
        return _call(self._way, self._orig_mod, args, kwargs)

    def _is_own(self, name: str) -> bool:
        """Until there is an original, as while one is unpickled, every attribute is."""
        has_original = "_orig_mod" in vars(self).get("_modules", ())
        return not has_original or name in ("_orig_mod", "forward") or name in vars(self)

    def __getattr__(self, name: str) -> Any:
        # Python's protocols, such as `__deepcopy__`, must not give the original for this module.
        if self._is_own(name) or name.startswith("__"):
            return super().__getattr__(name)
        return getattr(self._orig_mod, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._is_own(name):
            super().__setattr__(name, value)
        else:
            setattr(self._orig_mod, name, value)

    def __delattr__(self, name: str) -> None:
        if self._is_own(name):
            super().__delattr__(name)
        else:
            delattr(self._orig_mod, name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self._orig_mod)})

    def __len__(self) -> int:
        return len(self._orig_mod)

    def __bool__(self) -> bool:
        return bool(self._orig_mod)
