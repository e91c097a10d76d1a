"""The collectives of `flow.comm`, with PyTorch's arguments.

Each is done when it returns, with `async_op` too. `src` and `dst` are numbers in the job, and
`group_src` and `group_dst` numbers in the group.
"""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

from ofjax import comm
from ofjax._tensor import Tensor
from ofjax.comm import ReduceOp
from ofjax.distributed.groups import ProcessGroup, chosen_rank, resolved

Group = ProcessGroup | None


class Work:
    """What a call with `async_op` returns. It has finished already."""

    def wait(self, timeout: timedelta | None = None) -> bool:
        """True, at once."""
        return True

    def is_completed(self) -> bool:
        """True."""
        return True


def _among(
    group: Group, async_op: bool, collective: Callable[..., None], *args: Any, **kwargs: Any
) -> Work | None:
    members = resolved(group)
    if members.rank() < 0:
        return None
    collective(*args, **kwargs, ranks=members.ranks)
    return Work() if async_op else None


def barrier(
    group: Group = None, async_op: bool = False, device_ids: Sequence[int] | None = None
) -> Work | None:
    """Wait for every rank. `device_ids` is a hint without effect."""
    return _among(group, async_op, comm.barrier)


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False
) -> Work | None:
    """`comm.all_reduce`."""
    return _among(group, async_op, comm.all_reduce, tensor, op=op)


def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """`comm.reduce`."""
    dst = chosen_rank(group, dst, group_dst)
    return _among(group, async_op, comm.reduce, tensor, dst, op=op)


def reduce_scatter(
    output: Tensor,
    input_list: Sequence[Tensor],
    op: ReduceOp = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
) -> Work | None:
    """`comm.reduce_scatter`."""
    return _among(group, async_op, comm.reduce_scatter, output, input_list, op=op)


def reduce_scatter_tensor(
    output: Tensor,
    input: Tensor,
    op: ReduceOp = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
) -> Work | None:
    """`comm.reduce_scatter_tensor`."""
    return _among(group, async_op, comm.reduce_scatter_tensor, output, input, op=op)


def all_gather(
    tensor_list: list[Tensor], tensor: Tensor, group: Group = None, async_op: bool = False
) -> Work | None:
    """`comm.all_gather`."""
    return _among(group, async_op, comm.all_gather, tensor_list, tensor)


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: Group = None, async_op: bool = False
) -> Work | None:
    """`comm.all_gather_into_tensor`."""
    return _among(group, async_op, comm.all_gather_into_tensor, output_tensor, input_tensor)


def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """`comm.gather`, by default to rank 0."""
    dst = chosen_rank(group, dst, group_dst, default=0)
    return _among(group, async_op, comm.gather, tensor, gather_list, dst)


def scatter(
    tensor: Tensor,
    scatter_list: Sequence[Tensor] | None = None,
    src: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """`comm.scatter`, by default from rank 0."""
    src = chosen_rank(group, src, group_src, default=0)
    return _among(group, async_op, comm.scatter, tensor, scatter_list, src)


def all_to_all(
    output_tensor_list: Sequence[Tensor],
    input_tensor_list: Sequence[Tensor],
    group: Group = None,
    async_op: bool = False,
) -> Work | None:
    """`comm.all_to_all`."""
    return _among(group, async_op, comm.all_to_all, output_tensor_list, input_tensor_list)


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: Group = None,
    async_op: bool = False,
) -> Work | None:
    """`all_to_all` of the equal parts of two tensors, along their first dimension."""
    count = len(resolved(group).ranks)
    parts = []
    for tensor, sizes in ((output, output_split_sizes), (input, input_split_sizes)):
        equal = [len(tensor) // count] * count
        if sum(equal) != len(tensor) or list(sizes or equal) != equal:
            raise NotImplementedError(
                f"all_to_all_single takes {count} equal parts, but got {len(tensor)} rows "
                f"and the sizes {sizes}"
            )
        parts.append(tensor.detach().split(equal))
    return all_to_all(parts[0], parts[1], group, async_op)


def broadcast(
    tensor: Tensor,
    src: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """`comm.broadcast`."""
    src = chosen_rank(group, src, group_src)
    return _among(group, async_op, comm.broadcast, tensor, src)


def _require_untagged(tag: int) -> None:
    if tag:
        raise NotImplementedError(f"sends are paired by their order alone, but got {tag=}")


def send(
    tensor: Tensor,
    dst: int | None = None,
    group: Group = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> None:
    """`comm.send`."""
    _require_untagged(tag)
    comm.send(tensor, chosen_rank(group, dst, group_dst))


def recv(
    tensor: Tensor,
    src: int | None = None,
    group: Group = None,
    tag: int = 0,
    group_src: int | None = None,
) -> int:
    """Fill the tensor with what the rank `src` sends, and return that rank."""
    _require_untagged(tag)
    comm.recv(src := chosen_rank(group, src, group_src), out=tensor)
    return src
