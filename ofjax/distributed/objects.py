"""Collectives on Python objects.

These travel as pickles, which can run any code, so use them only on a network that you trust.
"""

from collections.abc import Sequence
from typing import Any

from ofjax.core.device import DeviceLike
from ofjax.core.spmd.object_broadcast import broadcast_object, gather_objects, require_rank
from ofjax.distributed.groups import ProcessGroup, chosen_rank, resolved
from ofjax.engine.cluster import world


def _require_length(items: Sequence[Any] | None, count: int) -> None:
    if items is None or len(items) != count:
        found = None if items is None else f"one of {len(items)}"
        raise ValueError(f"expected a list of {count} objects, but got {found}")


def all_gather_object(object_list: list[Any], obj: Any, group: ProcessGroup | None = None) -> None:
    """Fill the list with each rank's object."""
    if world.RANK in (ranks := resolved(group).ranks):
        _require_length(object_list, len(ranks))
        object_list[:] = gather_objects(obj, ranks)


def gather_object(
    obj: Any,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: ProcessGroup | None = None,
    group_dst: int | None = None,
) -> None:
    """`all_gather_object`, but only the rank `dst`, by default 0, needs a list."""
    if world.RANK not in (ranks := resolved(group).ranks):
        return
    require_rank(dst := chosen_rank(group, dst, group_dst, default=0), ranks)
    if dst == world.RANK:
        _require_length(object_gather_list, len(ranks))
    gathered = gather_objects(obj, ranks, dst)
    if gathered and object_gather_list is not None:
        object_gather_list[:] = gathered


def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: ProcessGroup | None = None,
    device: DeviceLike | None = None,
    group_src: int | None = None,
) -> None:
    """Fill the list with the objects of the rank `src`, by default 0. `device` is a hint."""
    if world.RANK in (ranks := resolved(group).ranks):
        received = broadcast_object(object_list, chosen_rank(group, src, group_src, 0), ranks)
        _require_length(object_list, len(received))
        object_list[:] = received


def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: Sequence[Any] | None = None,
    src: int | None = None,
    group: ProcessGroup | None = None,
    group_src: int | None = None,
) -> None:
    """Give rank `i` item `i` of the list that the rank `src` has, as its output's first item."""
    if world.RANK in (ranks := resolved(group).ranks):
        src = chosen_rank(group, src, group_src, default=0)
        received = broadcast_object(scatter_object_input_list, src, ranks)
        _require_length(received, len(ranks))
        scatter_object_output_list[0] = received[ranks.index(world.RANK)]
