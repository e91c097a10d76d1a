"""Saved values that the user's hooks keep in a form of their own."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from ofjax.core.context import context
from ofjax.core.grad_mode import GradMode
from ofjax.core.tensor_base import TensorBase, wrap
from ofjax.engine.value import Value

Hooks = tuple[Callable[[Any], Any], Callable[[Any], Any]]


@contextlib.contextmanager
def packing_with(hooks: Hooks | None) -> Iterator[None]:
    """Choose the pack and unpack hooks for the block."""
    outer, context.packing = context.packing, hooks
    try:
        yield
    finally:
        context.packing = outer


class Packed:
    """What the pack hook made of a value."""

    def __init__(self, value: Value, hooks: Hooks) -> None:
        pack, self._unpack = hooks
        self._spec = value.spec.logical()
        with packing_with(None), GradMode(False):
            self._contents = pack(wrap(value))

    def unpack(self) -> TensorBase:
        with packing_with(None), GradMode(False):
            tensor = self._unpack(self._contents)
        if not isinstance(tensor, TensorBase) or tensor._spec is not self._spec:
            raise RuntimeError(
                f"the unpack hook must give back a {self._spec} tensor on {self._spec.place}, "
                f"but gave {getattr(tensor, '_spec', tensor)!r:.80}"
            )
        return tensor


def packed(item: Any) -> Any:
    """What to keep for a saved operand: itself, unless it is a value and there are hooks."""
    hooks = context.packing
    is_tensor = isinstance(item, Value) and item.spec.place is not None
    return Packed(item, hooks) if hooks is not None and is_tensor else item
