"""PyTorch's names for a job's collectives, and the launcher: `oneflow.distributed.launch`."""

from datetime import timedelta
from typing import TYPE_CHECKING as _TYPE_CHECKING

from ofjax.comm import ReduceOp as ReduceOp
from ofjax.core.absent import absent_from as _absent_from
from ofjax.distributed.collectives import (
    Work as Work,
    all_gather as all_gather,
    all_gather_into_tensor as all_gather_into_tensor,
    all_reduce as all_reduce,
    all_to_all as all_to_all,
    all_to_all_single as all_to_all_single,
    barrier as barrier,
    broadcast as broadcast,
    gather as gather,
    recv as recv,
    reduce as reduce,
    reduce_scatter as reduce_scatter,
    reduce_scatter_tensor as reduce_scatter_tensor,
    scatter as scatter,
    send as send,
)
from ofjax.distributed.groups import (
    ProcessGroup as ProcessGroup,
    get_global_rank as get_global_rank,
    get_group_rank as get_group_rank,
    get_process_group_ranks as get_process_group_ranks,
    get_rank as get_rank,
    get_world_size as get_world_size,
    group as group,
    new_group as new_group,
)
from ofjax.distributed.objects import (
    all_gather_object as all_gather_object,
    broadcast_object_list as broadcast_object_list,
    gather_object as gather_object,
    scatter_object_list as scatter_object_list,
)
from ofjax.env import get_local_rank as get_local_rank

# OneFlow's figure, which scripts pass on. It limits nothing here.
default_pg_timeout = timedelta(minutes=30)


def is_available() -> bool:
    """True: every build can run on several ranks."""
    return True


def is_initialized() -> bool:
    """True: importing joins the job, which may have one rank."""
    return True


if not _TYPE_CHECKING:
    __getattr__ = _absent_from(__name__)
