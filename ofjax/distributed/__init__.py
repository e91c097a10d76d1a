"""PyTorch's names for the questions about a job, and the launcher: `oneflow.distributed.launch`."""

from collections.abc import Sequence

from ofjax import comm, env
from ofjax.env import get_local_rank as get_local_rank


def _require_whole_job(group: None) -> None:
    if group is not None:
        raise NotImplementedError("there are no process groups: use global tensors on a placement")


def get_rank(group: None = None) -> int:
    """This process's number in the job."""
    _require_whole_job(group)
    return env.get_rank()


def get_world_size(group: None = None) -> int:
    """How many processes the job has."""
    _require_whole_job(group)
    return env.get_world_size()


def is_available() -> bool:
    """True: every build can run on several ranks."""
    return True


def is_initialized() -> bool:
    """True: importing joins the job, which may have one rank."""
    return True


def barrier(
    group: None = None, async_op: bool = False, device_ids: Sequence[int] | None = None
) -> None:
    """Wait for every rank. `device_ids` is a hint without effect."""
    _require_whole_job(group)
    if async_op:
        raise NotImplementedError("a barrier cannot be asynchronous")
    comm.barrier()
