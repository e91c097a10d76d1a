"""Functions of two operands as Python's operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ofjax.core.tensor.base import TensorBase
from ofjax.functions import creation

if TYPE_CHECKING:
    from ofjax._tensor import Tensor

_OPERANDS = (TensorBase, int, float, complex, np.generic)


def operator(function: Callable[..., Tensor]) -> Callable[[Tensor, Any], Tensor]:
    """The method for `tensor + other`."""

    def method(self: Tensor, other: Any) -> Tensor:
        if isinstance(other, np.ndarray):
            other = creation.tensor(other, device=self._place.whole)
        return function(self, other) if isinstance(other, _OPERANDS) else NotImplemented

    return method


def reflected(function: Callable[..., Tensor]) -> Callable[[Tensor, Any], Any]:
    """The method for `other + tensor`."""

    def method(self: Tensor, other: Any) -> Any:
        if isinstance(other, np.ndarray):  # As in OneFlow, an array on the left gives an array.
            return function(creation.tensor(other, device=self._place.whole), self).numpy()
        return function(other, self) if isinstance(other, _OPERANDS) else NotImplemented

    return method
