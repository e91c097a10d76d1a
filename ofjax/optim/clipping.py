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


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    return stored_elements([p._grad for p in listed if p._grad is not None], coalesced=True)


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
    if not grads:
        return zeros(())
    groups, p = by_placement(grads), float(norm_type)
    common = union(groups) if isinstance(grads[0]._place, GlobalLayout) else None  # type: ignore[arg-type]
    norms = [run(ops.norms, *map(value_of, group), p=p)[0] for group in groups.values()]
    (total,) = run(ops.total_norm, *[replicated_to(each, common) for each in norms], p=p)
    norm = wrap(total)
    if error_if_nonfinite and not math.isfinite(norm.item()):
        raise RuntimeError(f"the norm of order {norm_type} of the gradients is {norm.item()}")
    for place, group in groups.items():
        clipped = run(
            ops.clipped, float(max_norm), replicated_to(total, place), *map(value_of, group)
        )
        write_all(zip(group, clipped))
    return norm


@no_grad()
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limit each element of the gradients to `[-clip_value, clip_value]`."""
    for grad in _gradients(parameters):
        grad.clamp_(-clip_value, clip_value)
