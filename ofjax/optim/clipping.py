"""Gradient clipping."""

import math
from collections.abc import Iterable

from ofjax._tensor import Tensor
from ofjax.core.autodiff.grad_mode import no_grad
from ofjax.core.autodiff.row_gradients import stored_elements
from ofjax.core.dispatch.dispatcher import run, value_of
from ofjax.core.spmd.resharding import replicated_to
from ofjax.core.tensor.base import by_placement, wrap
from ofjax.core.tensor.mutation import write_all
from ofjax.engine.place import GlobalLayout, union
from ofjax.functions.creation import zeros
from ofjax_ops import optim as ops


def _listed(tensors: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    grads = [p._grad for p in _listed(parameters) if p._grad is not None]
    return stored_elements(grads, coalesced=True)


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    fused: bool = False,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scale the gradients so that, as one vector, their norm is at most `max_norm`.

    Returns the norm from before. `error_if_nonfinite` reads it, and raises if it is not finite.

    >>> w = flow.zeros(2, requires_grad=True)
    >>> w.grad = flow.tensor([30.0, 40.0])
    >>> nn.utils.clip_grad_norm_(w, 5.0).item(), w.grad.round().tolist()
    (50.0, [3.0, 4.0])
    """
    grads = _gradients(parameters)
    norm = _total_norm(grads, norm_type, error_if_nonfinite)
    _scale(grads, max_norm, norm)
    return norm


def get_total_norm(
    tensors: Tensor | Iterable[Tensor],
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of the tensors as one vector, off the tape. `foreach` is a hint without effect."""
    elements = stored_elements(_listed(tensors), coalesced=True)
    return _total_norm(elements, norm_type, error_if_nonfinite)


def clip_grads_with_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    total_norm: Tensor,
    foreach: bool | None = None,
) -> None:
    """`clip_grad_norm_` for gradients whose norm is known. `foreach` is a hint without effect."""
    _scale(_gradients(parameters), max_norm, total_norm.reshape(()))


def _total_norm(grads: list[Tensor], norm_type: float | str, error_if_nonfinite: bool) -> Tensor:
    if not grads:
        return zeros(())
    groups, p = by_placement(grads), float(norm_type)
    common = union(groups) if isinstance(grads[0]._place, GlobalLayout) else None  # type: ignore[arg-type]
    norms = [run(ops.norms, *map(value_of, group), p=p)[0] for group in groups.values()]
    (total,) = run(ops.total_norm, *[replicated_to(each, common) for each in norms], p=p)
    norm = wrap(total)
    if error_if_nonfinite and not math.isfinite(norm.item()):
        raise RuntimeError(f"the norm of order {norm_type} of the gradients is {norm.item()}")
    return norm


def _scale(grads: list[Tensor], max_norm: float, norm: Tensor) -> None:
    for place, group in by_placement(grads).items():
        total = replicated_to(value_of(norm), place)
        write_all(zip(group, run(ops.clipped, float(max_norm), total, *map(value_of, group))))


@no_grad()
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limit each element of the gradients to `[-clip_value, clip_value]`."""
    for grad in _gradients(parameters):
        grad.clamp_(-clip_value, clip_value)
