"""Hints on the order of ops."""

from collections.abc import Sequence

from ofjax._tensor import Tensor
from ofjax.core.tensor.base import require_tensors


def depend(input: Tensor, depend: Tensor | Sequence[Tensor]) -> Tensor:
    """`input` itself. That it should wait for `depend` is a hint without effect: XLA schedules."""
    require_tensors(input, *depend if isinstance(depend, Sequence) else [depend])
    return input
