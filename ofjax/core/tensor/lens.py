"""Views in another dtype, such as the real part of a complex tensor. A `View` cannot be one."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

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
    """Has no elements of its own: a read computes `take(base)`, and a write `put(base, new)`.

    Once nothing else can reach the base, it keeps what it shows, and is a storage like any other.
    """

    __slots__ = ("_base", "_history", "_put", "_take")

    def __init__(
        self,
        base: Tensor,
        shown: Tensor,
        take: Callable[[Tensor], Tensor],
        put: Callable[[Tensor, Tensor], Tensor],
    ) -> None:
        super().__init__(_Derived(shown._spec, None))
        self._base: Tensor | None = base.detach()
        self._take, self._put = take, put
        self._history = weakref.ref(base_of(base)), _serial_of(base_of(base))

    def _shown(self, base: Tensor) -> Value:
        return in_logical_order(value_of(self._take(base)))

    def _live_base(self) -> Tensor | None:
        base = self._base
        # The two references are the base's own, and the argument's.
        if base is None or context.capture is not None or sys.getrefcount(base._storage) > 2:
            return base
        # The memory behind an address must stay, and NumPy may still write to what it shares.
        if not base._storage.is_pinned and base._storage.shared_buffer() is None:
            self.value, self._base = self._shown(base), None
        return self._base

    @property
    def takes_history(self) -> bool:  # type: ignore[override]
        return self._live_base() is None

    def load(self) -> Value:
        if (base := self._live_base()) is None:
            return super().load()
        owner, serial = self._history[0](), self._history[1]
        if context.grad_enabled and owner is not None and _serial_of(owner) != serial:
            raise RuntimeError(
                "the tensor that this is a view of has a new history since the view was taken, "
                "so its gradient would be wrong. Take the view again."
            )
        return self._shown(base)

    def store(self, value: Value) -> None:
        if (base := self._live_base()) is None:
            super().store(value)
        else:
            write(base, value_of(self._put(base, wrap(value))))

    def share(self) -> np.ndarray:
        """A copy while there is a base, as there is no array to share."""
        return super().share() if self._live_base() is None else np.array(self.load().to_numpy())

    def address(self) -> int:
        """While there is a base, that of its elements, which take at least as much memory."""
        base = self._live_base()
        return super().address() if base is None else base.data_ptr()


def _serial_of(tensor: Tensor) -> int | None:
    return None if is_leaf(tensor) or tensor._edge is None else tensor._edge[0].serial


def view_through(
    base: Tensor, take: Callable[[Tensor], Tensor], put: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """`take(base)`, as a tensor that shares its elements with the base."""
    shown = take(base)
    if (
        shown._storage is base._storage
        or base.is_global
        or not base.numel()
        or (base._view and base._view.overlaps)
    ):
        return shown
    result = alias(Lens(base, shown, take, put))
    result._edge = shown._edge
    return result
