"""Collectives on local tensors. They write their results in place, and off the tape.

Every rank of the job must make the same calls in the same order, with tensors of one shape and
dtype, or the job ends. With `ranks`, in rising order, only those take part, and a list has an item
for each of them. `send` and `recv` are between two ranks.
"""

from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Any

import numpy as np

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.device import DeviceLike, place_of
from ofjax.core.dispatch.dispatcher import value_of
from ofjax.core.size import new_shape
from ofjax.core.spmd.object_broadcast import require_rank, spec_as_numbers, spec_from_numbers
from ofjax.core.spmd.resharding import in_logical_order
from ofjax.core.tensor.base import require_tensors, wrap
from ofjax.core.tensor.mutation import write
from ofjax.engine.cluster import world
from ofjax.engine.cluster.lockstep.handshake import Purpose
from ofjax.engine.place import CPU, GlobalLayout
from ofjax.engine.spmd import collectives, sharding
from ofjax.engine.spmd.collectives import EVERYONE
from ofjax.engine.value import Spec, Value, Zeros
from ofjax.functions.creation import zeros_like
from ofjax.functions.shape import stack

Ranks = Sequence[int]


class ReduceOp(StrEnum):
    """How the ranks' tensors are combined. The average of integers is rounded towards zero."""

    SUM = "sum"
    AVG = "avg"
    PRODUCT = "product"
    MIN = "min"
    MAX = "max"
    BAND = "band"
    BOR = "bor"
    BXOR = "bxor"


_BITWISE = (ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR)


def _require_local(*tensors: Tensor) -> None:
    require_tensors(*tensors)
    if any(tensor.is_global for tensor in tensors):
        raise RuntimeError("flow.comm takes local tensors. Change a global one with to_global.")


def _require_member(ranks: Ranks) -> None:
    if world.RANK not in ranks or list(ranks) != sorted({*ranks} & {*EVERYONE}):
        raise ValueError(
            f"ranks must be some of the job's {world.WORLD_SIZE}, in rising order, and include the "
            f"caller, rank {world.RANK}, but got {list(ranks)}"
        )


def _require_rows(rows: Sequence[Tensor] | None, like: Tensor, ranks: Ranks) -> Sequence[Tensor]:
    _require_local(like, *rows or ())
    specs = [row._spec for row in rows or ()]
    if rows is None or specs != [like._spec] * len(ranks):
        raise RuntimeError(f"expected a {like._spec} for each of {len(ranks)} ranks, not {specs}")
    return rows


def _require_joined(whole: Tensor, part: Tensor, ranks: Ranks) -> None:
    _require_local(whole, part)
    shape, count = part._shape, len(ranks)
    fitting = [(count, *shape), *([(count * shape[0], *shape[1:])] if shape else [])]
    is_flat = whole._shape == (count * part.numel(),)
    if not (whole._shape in fitting or is_flat) or whole.dtype is not part.dtype:
        raise RuntimeError(f"{count} of {part._spec}, stacked or joined, make no {whole._spec}")


def _flat(tensor: Tensor) -> Any:
    return in_logical_order(value_of(tensor.detach().reshape(-1))).computed()


def _vector(array: Any, like: Tensor) -> Tensor:
    return wrap(Value(Spec((array.size,), array.dtype, like._place), array.reshape(-1)))


def _purpose(name: str, tensor: Tensor) -> Purpose:
    """Dimensions of one do not count: they change nothing in which elements meet."""
    shape = [length for length in tensor._shape if length != 1] or [1]
    return Purpose(f"{name} of {tensor.dtype.numpy}{shape}")


def _collective(
    function: Callable[..., Any], tensor: Tensor, ranks: Ranks, detail: str = "", **options: str
) -> Tensor:
    """The result of a collective on the tensor's elements, as a vector."""
    _require_member(ranks)
    with _purpose(function.__name__ + detail, tensor):
        if len(ranks) == 1 or not tensor.numel():
            collectives.meet(ranks)  # Another rank's tensor may not be empty.
            return tensor.detach().reshape(-1).clone()
        row = GlobalLayout.over(tensor._place.kind, ranks)
        return _vector(function(_flat(tensor), row, **options), tensor)


def _reduced(
    function: Callable[..., Any], tensor: Tensor, op: str, ranks: Ranks, detail: str = ""
) -> Tensor:
    op = ReduceOp(op)
    if op in _BITWISE and tensor.dtype.is_inexact:
        raise TypeError(f"ReduceOp.{op.name} takes integers or bools, not {tensor.dtype}")
    detail += "" if op is ReduceOp.SUM else f" by {op}"
    if op is not ReduceOp.AVG:
        return _collective(function, tensor, ranks, detail, op=op.value)
    total = _collective(function, tensor, ranks, detail)
    return total.div(len(ranks), rounding_mode=None if total.dtype.is_inexact else "trunc")


def _fill(targets: Sequence[Tensor], elements: Tensor) -> None:
    for target, row in zip(targets, elements.reshape(len(targets), *targets[0]._shape)):
        write(target, value_of(row))


def all_reduce(tensor: Tensor, *, op: str = ReduceOp.SUM, ranks: Ranks = EVERYONE) -> None:
    """Replace the tensor with the sum of all ranks' tensors, or with another reduction of them."""
    _require_local(tensor)
    _fill([tensor], _reduced(collectives.all_reduce, tensor, op, ranks))


def reduce(tensor: Tensor, dst: int, *, op: str = ReduceOp.SUM, ranks: Ranks = EVERYONE) -> None:
    """`all_reduce`, but only the tensor of the rank `dst` changes."""
    _require_local(tensor)
    require_rank(dst, ranks)
    total = _reduced(collectives.all_reduce, tensor, op, ranks, f" to rank {dst}")
    if dst == world.RANK:
        _fill([tensor], total)


def all_gather(tensor_list: list[Tensor], tensor: Tensor, *, ranks: Ranks = EVERYONE) -> None:
    """Fill the list with each rank's tensor. As in OneFlow, its items are replaced if need be."""
    _gather(tensor_list, tensor, ranks)


def _gather(tensor_list: list[Any], tensor: Tensor, ranks: Ranks, detail: str = "") -> None:
    _require_local(tensor)
    if len(tensor_list) != len(ranks):
        raise RuntimeError(f"a list of {len(tensor_list)} cannot hold {len(ranks)} tensors")
    tensor_list[:] = [
        item if getattr(item, "_spec", None) is tensor._spec else zeros_like(tensor)
        for item in tensor_list
    ]
    _fill(tensor_list, _collective(collectives.all_gather, tensor, ranks, detail))


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, *, ranks: Ranks = EVERYONE
) -> None:
    """Fill the output with all ranks' inputs: stacked, joined in the first dimension, or flat."""
    _require_joined(output_tensor, input_tensor, ranks)
    _fill([output_tensor], _collective(collectives.all_gather, input_tensor, ranks))


def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int = 0,
    *,
    ranks: Ranks = EVERYONE,
) -> None:
    """`all_gather`, but only the rank `dst` needs a list, and has it filled."""
    require_rank(dst, ranks)
    rows: list[Any] = gather_list or [] if dst == world.RANK else [None] * len(ranks)
    _gather(rows, tensor, ranks, f" to rank {dst}")


def reduce_scatter(
    output: Tensor, input_list: Sequence[Tensor], *, op: str = ReduceOp.SUM, ranks: Ranks = EVERYONE
) -> None:
    """Fill the output of rank `i` with the sum of all ranks' `input_list[i]`."""
    stacked = stack(_require_rows(input_list, output, ranks))
    reduce_scatter_tensor(output, stacked, op=op, ranks=ranks)


def reduce_scatter_tensor(
    output_tensor: Tensor, input_tensor: Tensor, *, op: str = ReduceOp.SUM, ranks: Ranks = EVERYONE
) -> None:
    """`reduce_scatter`, with the inputs stacked, joined along the first dimension, or flat."""
    _require_joined(input_tensor, output_tensor, ranks)
    stacked = input_tensor.detach().reshape(len(ranks), *output_tensor._shape)
    _fill([output_tensor], _reduced(collectives.reduce_scatter, stacked, op, ranks))


def all_to_all(
    output_tensor_list: Sequence[Tensor],
    input_tensor_list: Sequence[Tensor],
    *,
    ranks: Ranks = EVERYONE,
) -> None:
    """Send `input_tensor_list[i]` to rank `i`, and receive `output_tensor_list[i]` from it."""
    inputs = _require_rows(input_tensor_list, input_tensor_list[0], ranks)
    outputs = _require_rows(output_tensor_list, inputs[0], ranks)
    _fill(outputs, _collective(collectives.all_to_all, stack(inputs), ranks))


def _send(tensor: Tensor, routes: Sequence[collectives.Route]) -> Tensor:
    """What this rank has, as a vector, after sending along the routes."""
    own = _flat(tensor)
    received = collectives.send(own, tensor._place.kind, routes)
    return _vector(sharding.unshared(own) if received is own else received, tensor)


def broadcast(tensor: Tensor, src: int, *, ranks: Ranks = EVERYONE) -> None:
    """Replace the tensor with that of the rank `src`."""
    _require_local(tensor)
    require_rank(src, ranks)
    _require_member(ranks)
    with _purpose(f"broadcast from rank {src}", tensor):
        # It goes pair by pair, and no pair may finish if a third rank differs.
        collectives.meet(ranks)
        _fill([tensor], _send(tensor, [(src, rank) for rank in ranks]))


def scatter(
    tensor: Tensor,
    scatter_list: Sequence[Tensor] | None = None,
    src: int = 0,
    *,
    ranks: Ranks = EVERYONE,
) -> None:
    """Fill the tensor of rank `i` with `scatter_list[i]`, which only the rank `src` needs."""
    _require_local(tensor)
    require_rank(src, ranks)
    _require_member(ranks)
    rows = {world.RANK: tensor}
    if src == world.RANK:
        rows = dict(zip(ranks, _require_rows(scatter_list, tensor, ranks)))
    with _purpose(f"scatter from rank {src}", tensor):
        collectives.meet(ranks)
        parts = {end: _send(row, [(src, end)]) for end, row in rows.items()}
    _fill([tensor], parts[world.RANK])


def _require_other(rank: int) -> None:
    require_rank(rank)
    if rank == world.RANK:
        raise RuntimeError(f"rank {rank} cannot send to itself")


def _between(src: int, dst: int) -> Purpose:
    return Purpose(f"a send from rank {src} to rank {dst}", is_one_call=False)


def send(input: Tensor, dst: int, send_meta: bool = True) -> None:
    """Send a tensor, and wait for the rank `dst` to `recv` it.

    With `send_meta`, the shape, dtype and kind of device go first, and `recv` must not name them.
    """
    _require_local(input)
    _require_other(dst)
    with _between(world.RANK, dst):
        if send_meta:
            meta = np.array([input.is_cuda, *spec_as_numbers(input._spec)])
            collectives.send(
                meta[None], "cpu", [(world.RANK, dst)]
            )  # As a row, unlike any elements.
        collectives.send(_flat(input), input._place.kind, [(world.RANK, dst)])


def recv(
    src: int,
    shape: Sequence[int] | None = None,
    dtype: dtypes.DType | None = None,
    device: DeviceLike | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Receive a tensor. Name its shape, dtype and device if it was sent without `send_meta`."""
    _require_other(src)
    if shape is not None and dtype is not None and device is not None:
        spec = Spec(new_shape((shape,)), dtype.numpy, place_of(device))
    elif shape is None and dtype is None and device is None:
        blank = np.array([[0, *spec_as_numbers(Spec((), np.dtype(bool), CPU))]])
        with _between(src, world.RANK):
            meta = collectives.send(blank, "cpu", [(src, world.RANK)])
        is_cuda, *numbers = np.asarray(meta)[0].tolist()
        spec = spec_from_numbers(numbers).at(place_of("cuda" if is_cuda else "cpu"))
    else:
        raise RuntimeError("recv needs all of shape, dtype and device, or none of them")
    result = wrap(Zeros(spec))
    with _between(src, world.RANK):
        _fill([result], _send(result, [(src, world.RANK)]))
    if out is None:
        return result
    if out._spec is not spec:
        raise RuntimeError(f"a {spec} came from rank {src}, which does not fit in a {out._spec}")
    write(out, value_of(result))
    return out


def barrier(*, ranks: Ranks = EVERYONE) -> None:
    """Wait until every rank has called this."""
    _require_member(ranks)
    # Ranks may pass it at different lines on purpose, so that one of them does something first.
    with Purpose("a barrier", is_one_call=False):
        collectives.meet(ranks)
