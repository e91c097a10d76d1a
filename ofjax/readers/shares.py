"""Which rows of a reader's batch, and which share of its data, are this rank's."""

from __future__ import annotations

from typing import NamedTuple

from ofjax.core.device import DeviceLike, place_of
from ofjax.core.generator import default_generator
from ofjax.core.placement import Placement, SbpLike, global_layout_of, sbp_of
from ofjax.engine.cluster import world
from ofjax.engine.place import BROADCAST, GlobalLayout, Location
from ofjax.engine.spmd import collectives


class Share(NamedTuple):
    """This rank reads the share `number` of `count`, into these `rows` of each batch."""

    place: Location
    number: int
    count: int  # type: ignore[assignment]
    rows: range


def share_of(
    batch_size: int, device: DeviceLike | None, placement: Placement | None, sbp: SbpLike | None
) -> Share:
    """A local reader has whole batches from its rank's share. A global one splits each batch."""
    if placement is None and sbp is None:
        return Share(place_of(device), world.RANK, world.WORLD_SIZE, range(batch_size))
    if device is not None:
        raise ValueError(f"a reader cannot have both the device {device} and a placement")
    place = global_layout_of(placement, sbp)
    if any(each not in (0, BROADCAST) for each in place.sbp):
        raise ValueError(f"a reader's sbp is split(0) or broadcast, not {sbp_of(place)}")
    count = place.ways(0)
    if batch_size < count:
        raise ValueError(f"a batch of {batch_size} cannot be split among {count} ranks")
    if not place.is_here:
        return Share(place, 0, count, range(0))
    (own,), (rows,) = (place.box((size,), world.RANK) for size in (count, batch_size))
    return Share(place, own.start, count, rows)


def seed_for(given: int | None, is_global: bool = False) -> int:
    """The given seed, or one from the default generator. Global readers get the first rank's."""
    if given is not None and given != -1:
        return given % 2**64
    seed = default_generator._next_key() % 2**63
    if is_global:
        (seed,), *_ = collectives.exchange([seed], range(world.WORLD_SIZE), "a reader's seed")
    return int(seed)


def is_global(share: Share) -> bool:
    """Whether the reader has a placement."""
    return isinstance(share.place, GlobalLayout)
