"""Checkpoints of global tensors, which one rank writes or reads for all."""

from collections.abc import Callable
from typing import Any

from ofjax._tensor import Tensor
from ofjax.core.dispatch import value_of
from ofjax.core.moving import from_pieces, moved, piece_of
from ofjax.core.placement import Placement
from ofjax.core.shipping import done_by, require_rank, with_tensors, without_tensors
from ofjax.core.tensor_base import wrap
from ofjax.engine.spread import Spread
from ofjax.engine.value import CPU, Spec, Zeros
from ofjax.serialization.tensors import as_instance


def write_on(rank: int, obj: Any, write: Callable[[Any], None]) -> None:
    """Have one rank write a copy of the object in which every tensor is local, and wait for it."""
    require_rank(rank)
    frame, tensors = without_tensors(obj)

    def gathered(tensor: Tensor) -> Tensor:
        if tensor.is_local:
            return tensor
        piece = wrap(piece_of(moved(value_of(tensor), Spread.over("cpu", [rank]))))
        return as_instance(type(tensor), piece, tensor.requires_grad, tensor._attributes())

    local = list(map(gathered, tensors))
    done_by(rank, lambda: write(with_tensors(frame, local)))


def read_on(rank: int, read: Callable[[], Any], placement: Placement | None) -> Any:
    """What one rank reads, with every tensor global: on that rank, or else on a placement."""
    own: list[Tensor] = []

    def outline() -> tuple[bytes, list[tuple]]:
        frame, own[:] = without_tensors(read())
        facts = [(t._shape, t.dtype, t._place.kind) for t in own]
        return frame, [(*f, type(t), t.requires_grad, t._attributes()) for f, t in zip(facts, own)]

    frame, outlines = done_by(rank, outline)
    tensors = []
    for shape, dtype, kind, *instance in outlines:
        spec = Spec(shape, dtype.numpy, Spread.over(kind, [rank]))
        value = from_pieces(value_of(own.pop(0)) if own else Zeros(spec.at(CPU)), spec)
        value = value if placement is None else moved(value, placement._whole)
        tensors.append(as_instance(instance[0], wrap(value), *instance[1:]))
    return with_tensors(frame, tensors)
