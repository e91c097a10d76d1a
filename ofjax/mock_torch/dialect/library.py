"""Custom operators that are written in Python. `torch.ops` has those that have been declared."""

import inspect
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

from ofjax.autograd import Function
from ofjax.core.autodiff.grad_mode import is_grad_enabled, no_grad
from ofjax.core.trees import leaves
from ofjax.mock_torch.placeholders import unavailable_class

namespaces: dict[str, SimpleNamespace] = {}


class CustomOp:
    """A function that the tape does not look into. `register_autograd` gives it a gradient."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._name, self._function = name, no_grad()(function)
        self._taped: Callable[..., Any] | None = None
        namespace, _, own = name.partition("::")
        vars(namespaces.setdefault(namespace, SimpleNamespace()))[own] = self

    @property
    def default(self) -> "CustomOp":
        """Its only overload."""
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        is_wanted = any(getattr(x, "requires_grad", False) for _, x in leaves((args, kwargs)))
        if not (is_wanted and is_grad_enabled()):
            return self._function(*args, **kwargs)
        if self._taped is None:
            raise RuntimeError(f"{self._name} has no gradient: use register_autograd, or no_grad")
        bound = inspect.signature(self._function).bind(*args, **kwargs)
        bound.apply_defaults()
        return self._taped(*bound.args, **bound.kwargs)

    def register_autograd(
        self, backward: Callable, *, setup_context: Callable | None = None
    ) -> None:
        """`setup_context(ctx, inputs, output)` saves what `backward(ctx, *grads)` needs."""

        def forward(ctx: Any, *inputs: Any) -> Any:
            output = self._function(*inputs)
            if setup_context is not None:
                setup_context(ctx, inputs, output)
            return output

        passes = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        self._taped = type(self._name, (Function,), passes).apply  # type: ignore[attr-defined]

    def register_fake(self, fn: Callable) -> Callable:
        """A hint without effect: it describes the operator to PyTorch's compiler."""
        return fn


def custom_op(name: str, fn: Callable | None = None, **description: Any) -> Any:
    """Declare "namespace::name", by a call or as a decorator. Its schema and so on are hints."""
    return partial(CustomOp, name) if fn is None else CustomOp(name, fn)


def register_autograd(
    op: Any, backward: Callable, *, setup_context: Callable | None = None
) -> None:
    """`CustomOp.register_autograd`, for an operator or its name."""
    if isinstance(op, str):
        namespace, _, own = op.partition("::")
        op = getattr(namespaces[namespace], own)
    op.register_autograd(backward, setup_context=setup_context)


def register_fake(op: Any, func: Callable | None = None, **options: Any) -> Callable:
    """`CustomOp.register_fake`, by a call or as a decorator."""
    return partial(register_fake, op) if func is None else func


Library = unavailable_class("torch.library.Library")
