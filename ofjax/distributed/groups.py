"""Process groups: the ranks that take part in a collective."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from ofjax.core.spmd.object_broadcast import require_rank
from ofjax.engine.cluster import world
from ofjax.engine.spmd.collectives import EVERYONE


@dataclass(frozen=True)
class ProcessGroup:
    """Some of the job's ranks, in rising order. `new_group` makes one."""

    ranks: tuple[int, ...]

    def rank(self) -> int:
        """This process's number in the group, or -1 if it is no member."""
        return self.ranks.index(world.RANK) if world.RANK in self.ranks else -1

    def size(self) -> int:
        """How many ranks the group has, or -1 if this process is no member."""
        return len(self.ranks) if world.RANK in self.ranks else -1


class group:
    """Holds `WORLD`, the group of all ranks, which a call takes by default."""

    WORLD = ProcessGroup(EVERYONE)


def resolved(given: ProcessGroup | None) -> ProcessGroup:
    """The group that an argument stands for."""
    if not isinstance(given, ProcessGroup | None):
        raise TypeError(f"group must be None or come from new_group, but got {given!r}")
    return given or group.WORLD


def new_group(
    ranks: Iterable[int] | None = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
) -> ProcessGroup:
    """A group of these ranks, or of all. A call with it does nothing on any other rank.

    Ranks that share several groups must still make their calls in one order. `timeout` and
    `backend` are hints without effect.
    """
    members = EVERYONE if ranks is None else tuple(sorted(ranks))
    for rank in members:
        require_rank(rank)
    if not members or len(set(members)) < len(members):
        raise ValueError(f"a group needs one or more distinct ranks, but got {list(members)}")
    return ProcessGroup(members)


def get_rank(group: ProcessGroup | None = None) -> int:
    """This process's number in the job or in a group, or -1 if it is no member."""
    return resolved(group).rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    """How many processes the job or a group has, or -1 if this one is no member."""
    return resolved(group).size()


def get_process_group_ranks(group: ProcessGroup | None) -> list[int]:
    """The numbers that a group's members have in the job."""
    return list(resolved(group).ranks)


def get_global_rank(group: ProcessGroup | None, group_rank: int) -> int:
    """The number in the job of a group's member."""
    ranks = resolved(group).ranks
    if group_rank not in range(len(ranks)):
        raise ValueError(f"the group of the ranks {list(ranks)} has no member {group_rank}")
    return ranks[group_rank]


def get_group_rank(group: ProcessGroup | None, global_rank: int) -> int:
    """The number in a group of one of the job's ranks."""
    require_rank(global_rank, ranks := resolved(group).ranks)
    return ranks.index(global_rank)


def chosen_rank(
    group: ProcessGroup | None, in_job: int | None, in_group: int | None, default: int | None = None
) -> int:
    """A source or destination, which a call may give by its number in the job or in the group."""
    if in_job is not None and in_group is not None:
        raise ValueError(f"got both the job's rank {in_job} and the group's rank {in_group}")
    if in_group is not None:
        return get_global_rank(group, in_group)
    if (rank := default if in_job is None else in_job) is None:
        raise ValueError("this call needs the rank to send to, or to receive from")
    return rank
