"""Views in another dtype, such as the real part of a complex tensor. A `View` cannot be one."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ofjax.core.autodiff.grad_mode import GradMode
from ofjax.core.context import context
from ofjax.core.dispatch.dispatcher import value_of
from ofjax.core.spmd.resharding import in_logical_order
from ofjax.core.tensor.base import alias, base_of, is_leaf, wrap
from ofjax.core.tensor.mutation import write
from ofjax.core.tensor.storage import Storage
from ofjax.engine.value import Value

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


class _Derived(Value):
    """What a lens holds: a spec, and no data."""

    __slots__ = ()


class Lens(Storage):
    """Has no elements of its own: a read computes `take(base)`, and a write `put(base, new)`."""

    __slots__ = ("_base", "_history", "_put", "_take")
    takes_history = False

    def __init__(
        self,
        base: Tensor,
        shown: Tensor,
        take: Callable[[Tensor], Tensor],
        put: Callable[[Tensor, Tensor], Tensor],
    ) -> None:
        super().__init__(_Derived(shown._spec, None))
        self._base, self._take, self._put = base.detach(), take, put
        self._history = weakref.ref(base_of(base)), _serial_of(base_of(base))

    def load(self) -> Value:
        owner, serial = self._history[0](), self._history[1]
        if context.grad_enabled and owner is not None and _serial_of(owner) != serial:
            raise RuntimeError(
                "the tensor that this is a part of has a new history since the part was taken, "
                "so its gradient would be wrong. Take the part again."
            )
        return in_logical_order(value_of(GradMode(False).run(self._take, self._base)))

    def store(self, value: Value) -> None:
        write(self._base, value_of(GradMode(False).run(self._put, self._base, wrap(value))))

    def share(self) -> np.ndarray:
        """A copy, as there is no array to share."""
        return np.array(self.load().to_numpy())

    def address(self) -> int:
        """That of the base's storage, which is at least as large."""
        return self._base._storage.address()


def _serial_of(tensor: Tensor) -> int | None:
    return None if is_leaf(tensor) or tensor._edge is None else tensor._edge[0].serial


def view_through(
    base: Tensor, take: Callable[[Tensor], Tensor], put: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """`take(base)`, as a tensor that shares its elements with the base."""
    shown = take(base)
    if shown is base or base.is_global or not base.numel() or (base._view and base._view.overlaps):
        return shown
    result = alias(Lens(base, shown, take, put))
    result._edge = shown._edge
    return result
