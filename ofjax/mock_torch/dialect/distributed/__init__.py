"""Where `torch.distributed` differs: a program opens the job, which it joined at import, itself."""

import os
from datetime import timedelta
from enum import StrEnum
from typing import Any

from ofjax import cuda as _cuda, distributed as _distributed
from ofjax.distributed.groups import ProcessGroup, resolved as _resolved
from ofjax.engine.cluster import world as _world

all_gather_single = _distributed.all_gather_into_tensor
reduce_scatter_single = _distributed.reduce_scatter_tensor

_backend: str | None = None


class Backend(StrEnum):
    """What carries the collectives. Here that follows from each tensor's device."""

    GLOO = "gloo"
    NCCL = "nccl"


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    *,
    device_id: Any = None,
) -> None:
    """Make `is_initialized` true. `rank` and `world_size`, if given, must be those of the job.

    The ranks have met already, so `init_method`, `timeout` and `device_id` are hints.
    """
    global _backend
    if _backend is not None:
        raise ValueError("init_process_group was called already; call destroy_process_group first")
    if rank not in (-1, _world.RANK) or world_size not in (-1, _world.WORLD_SIZE):
        raise RuntimeError(
            f"init_process_group got rank {rank} of {world_size}, but this process is rank "
            f"{_world.RANK} of {_world.WORLD_SIZE}. A job is joined at import, by the variables "
            "RANK and WORLD_SIZE: start it with python -m oneflow.distributed.launch."
        )
    name = str(backend or (Backend.NCCL if is_nccl_available() else Backend.GLOO)).lower()
    if any(part.rpartition(":")[2] not in list(Backend) for part in name.split(",")):
        raise ValueError(f"backend must be 'gloo' or 'nccl', or one for each device, not {name!r}")
    _backend = name


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """Make `is_initialized` false again. A group from `new_group` holds nothing to free."""
    global _backend
    if _resolved(group) is _distributed.group.WORLD:
        _backend = None


def is_initialized() -> bool:
    """Whether `init_process_group` has been called."""
    return _backend is not None


def get_backend(group: ProcessGroup | None = None) -> str:
    """The backend that `init_process_group` was given, or chose."""
    if _backend is None:
        raise ValueError("there is no backend until init_process_group has been called")
    return _backend


def is_gloo_available() -> bool:
    """True: it carries the collectives on the CPU."""
    return True


def is_nccl_available() -> bool:
    """Whether the ranks have GPUs."""
    return _cuda.is_available()


def is_mpi_available() -> bool:
    """False."""
    return False


def is_torchelastic_launched() -> bool:
    """Whether `torchrun` started this process."""
    return "TORCHELASTIC_RUN_ID" in os.environ
