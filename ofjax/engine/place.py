"""Where an array lives: on one device, or on ranks, with OneFlow's placement and sbp."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

import numpy as np

from ofjax.engine.cluster import world

Shape = tuple[int, ...]


class Place(NamedTuple):
    """Where a local array lives."""

    kind: str
    number: int

    @property
    def whole(self) -> Place:
        """As `GlobalLayout.whole`: a local array is never in parts."""
        return self

    def ways(self, dim: int) -> int:
        return 1

    def __str__(self) -> str:
        return f"{self.kind}:{self.number}"


CPU = Place("cpu", 0)
META = Place("meta", 0)
"""Where an array has a shape and a dtype, and no elements."""


class Unsplit(Enum):
    """What the ranks along a mesh axis hold, if not a part each: the same array, or an addend."""

    BROADCAST = "broadcast"
    PARTIAL = "partial_sum"


BROADCAST, PARTIAL = Unsplit.BROADCAST, Unsplit.PARTIAL
# An int is the dimension that is split.
Sbp = int | Unsplit


class GlobalLayout(NamedTuple):
    """Where a global array lives: on `ranks`, in the shape `mesh`, with an sbp per axis."""

    kind: str
    ranks: tuple[int, ...]
    mesh: Shape
    sbp: tuple[Sbp, ...]

    @staticmethod
    def over(kind: str, ranks: Iterable[int]) -> GlobalLayout:
        """Broadcast over a row of ranks."""
        row = tuple(ranks)
        return GlobalLayout(kind, row, (len(row),), (BROADCAST,))

    @staticmethod
    def everyone(kind: str) -> GlobalLayout:
        """Broadcast over all the ranks of the job."""
        return GlobalLayout.over(kind, range(world.WORLD_SIZE))

    @property
    def whole(self) -> GlobalLayout:
        """The same placement, with all of the array on each rank."""
        return self.with_sbp([BROADCAST] * len(self.mesh))

    @property
    def is_whole(self) -> bool:
        return all(sbp is BROADCAST for sbp in self.sbp)

    @property
    def is_here(self) -> bool:
        """Whether this process is one of the ranks."""
        return world.RANK in self.ranks

    @property
    def grid(self) -> np.ndarray:
        return np.reshape(self.ranks, self.mesh)

    @property
    def addends(self) -> Shape:
        """The size of each mesh axis along which the ranks hold addends."""
        return tuple(size for size, sbp in zip(self.mesh, self.sbp) if sbp is PARTIAL)

    def with_sbp(self, sbp: Iterable[Sbp]) -> GlobalLayout:
        return GlobalLayout(self.kind, self.ranks, self.mesh, tuple(sbp))

    def replacing(self, old: Sbp, new: Sbp) -> GlobalLayout:
        return self.with_sbp(new if sbp == old else sbp for sbp in self.sbp)

    def fitted(self, ndim: int) -> GlobalLayout:
        """With a broadcast in the place of each split of a dimension from `ndim` on."""
        return self.with_sbp(BROADCAST if isinstance(s, int) and s >= ndim else s for s in self.sbp)

    def ways(self, dim: int) -> int:
        """Into how many parts a dimension is split."""
        return math.prod(size for size, sbp in zip(self.mesh, self.sbp) if sbp == dim)

    def parts(self, dim: int, length: int) -> list[range]:
        """The parts of a dimension, in order. Each mesh axis splits those of the axes before it."""
        parts = [range(length)]
        for size, sbp in zip(self.mesh, self.sbp):
            if sbp == dim:
                parts = [piece for part in parts for piece in balanced(part, size)]
        return parts

    def box(self, shape: Shape, rank: int) -> list[range]:
        """What one of the ranks holds of each dimension."""
        box = list(map(range, shape))
        position = np.unravel_index(self.ranks.index(rank), self.mesh)
        for size, sbp, index in zip(self.mesh, self.sbp, position):
            if isinstance(sbp, int):
                box[sbp] = balanced(box[sbp], size)[index]
        return box

    def __str__(self) -> str:
        return f'oneflow.placement(type="{self.kind}", ranks={self.grid.tolist()})'


Location = Place | GlobalLayout


def balanced(whole: range, count: int) -> list[range]:
    """`count` consecutive parts. The first ones are longer by one, if they cannot all be equal."""
    length, extra = divmod(len(whole), count)
    starts = [index * length + min(index, extra) for index in range(count + 1)]
    return [whole[start:stop] for start, stop in itertools.pairwise(starts)]


def union(places: Iterable[GlobalLayout]) -> GlobalLayout:
    """A broadcast that covers all these placements: their own, if they are one."""
    first, *others = dict.fromkeys(place.whole for place in places)
    if not others:
        return first
    return GlobalLayout.over(
        first.kind, sorted({r for place in (first, *others) for r in place.ranks})
    )
