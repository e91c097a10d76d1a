"""PyTorch's names for a job's collectives, and the launcher: `oneflow.distributed.launch`."""

from datetime import timedelta
from typing import TYPE_CHECKING as _TYPE_CHECKING

from ofjax import env
from ofjax.core.absent import absent_from as _absent_from
from ofjax.distributed.collectives import (
    ReduceOp as ReduceOp,
    all_gather as all_gather,
    all_reduce as all_reduce,
    all_to_all as all_to_all,
    barrier as barrier,
    broadcast as broadcast,
    gather as gather,
    recv as recv,
    reduce as reduce,
    reduce_scatter as reduce_scatter,
    require_plain as _require_plain,
    send as send,
)
from ofjax.env import get_local_rank as get_local_rank

# OneFlow's figure, which scripts pass on. It limits nothing here.
default_pg_timeout = timedelta(minutes=30)


def get_rank(group: None = None) -> int:
    """This process's number in the job."""
    _require_plain(group)
    return env.get_rank()


def get_world_size(group: None = None) -> int:
    """How many processes the job has."""
    _require_plain(group)
    return env.get_world_size()


def is_available() -> bool:
    """True: every build can run on several ranks."""
    return True


def is_initialized() -> bool:
    """True: importing joins the job, which may have one rank."""
    return True


if not _TYPE_CHECKING:
    __getattr__ = _absent_from(__name__)
