"""The collectives of `flow.comm`, with PyTorch's arguments. Each is done when it returns."""

from collections.abc import Sequence
from enum import StrEnum

from ofjax import comm
from ofjax._tensor import Tensor


class ReduceOp(StrEnum):
    """How the ranks' tensors are combined. As in OneFlow, there is only the sum."""

    SUM = "sum"


def require_plain(
    group: None, async_op: bool = False, op: ReduceOp = ReduceOp.SUM, tag: int = 0
) -> None:
    """Refuse what a call among all the ranks, which is waited for, cannot honour."""
    if group is not None:
        raise NotImplementedError("there are no process groups: use global tensors on a placement")
    if async_op or tag or op != ReduceOp.SUM:
        raise NotImplementedError(
            f"a collective is waited for, sums, and has no tag, but got {async_op=}, {op=}, {tag=}"
        )


def barrier(
    group: None = None, async_op: bool = False, device_ids: Sequence[int] | None = None
) -> None:
    """Wait for every rank. `device_ids` is a hint without effect."""
    require_plain(group, async_op)
    comm.barrier()


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: None = None, async_op: bool = False
) -> None:
    """`comm.all_reduce`."""
    require_plain(group, async_op, op)
    comm.all_reduce(tensor)


def reduce(
    tensor: Tensor,
    dst: int,
    op: ReduceOp = ReduceOp.SUM,
    group: None = None,
    async_op: bool = False,
) -> None:
    """`comm.reduce`."""
    require_plain(group, async_op, op)
    comm.reduce(tensor, dst)


def reduce_scatter(
    output: Tensor,
    input_list: Sequence[Tensor],
    op: ReduceOp = ReduceOp.SUM,
    group: None = None,
    async_op: bool = False,
) -> None:
    """`comm.reduce_scatter`."""
    require_plain(group, async_op, op)
    comm.reduce_scatter(output, input_list)


def all_gather(
    tensor_list: list[Tensor], tensor: Tensor, group: None = None, async_op: bool = False
) -> None:
    """`comm.all_gather`."""
    require_plain(group, async_op)
    comm.all_gather(tensor_list, tensor)


def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int = 0,
    group: None = None,
    async_op: bool = False,
) -> None:
    """`comm.gather`."""
    require_plain(group, async_op)
    comm.gather(tensor, gather_list, dst)


def all_to_all(
    output_tensor_list: Sequence[Tensor],
    input_tensor_list: Sequence[Tensor],
    group: None = None,
    async_op: bool = False,
) -> None:
    """`comm.all_to_all`."""
    require_plain(group, async_op)
    comm.all_to_all(output_tensor_list, input_tensor_list)


def broadcast(tensor: Tensor, src: int, group: None = None, async_op: bool = False) -> None:
    """`comm.broadcast`."""
    require_plain(group, async_op)
    comm.broadcast(tensor, src)


def send(tensor: Tensor, dst: int, group: None = None, tag: int = 0) -> None:
    """`comm.send`."""
    require_plain(group, tag=tag)
    comm.send(tensor, dst)


def recv(tensor: Tensor, src: int, group: None = None, tag: int = 0) -> int:
    """Fill the tensor with what the rank `src` sends, and return that rank."""
    require_plain(group, tag=tag)
    comm.recv(src, out=tensor)
    return src
