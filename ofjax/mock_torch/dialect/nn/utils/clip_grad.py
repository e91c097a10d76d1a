"""Gradient clipping with PyTorch's arguments. `foreach` is a hint without effect."""

from collections.abc import Iterable

from ofjax._tensor import Tensor
from ofjax.optim import clipping


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients to a joint norm of at most `max_norm`, and give the norm from before."""
    return clipping.clip_grad_norm_(
        parameters, max_norm, norm_type, error_if_nonfinite=error_if_nonfinite
    )


def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Limit each element of the gradients to `[-clip_value, clip_value]`."""
    clipping.clip_grad_value_(parameters, clip_value)
