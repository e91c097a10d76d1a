"""Placements and sbps, as users name them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ofjax.core.context import context
from ofjax.core.device import DeviceLike, place_of
from ofjax.engine.cluster import world
from ofjax.engine.place import BROADCAST, GlobalLayout, Location, Place, Unsplit
from ofjax.engine.value import Shape


class Placement:
    """The ranks that a global tensor lives on, as a row or as a mesh of more dimensions.

    >>> flow.placement("cpu", ranks=[[0]])
    oneflow.placement(type="cpu", ranks=[[0]])
    """

    def __init__(self, type: str, ranks: Any) -> None:
        if type not in ("cpu", "cuda"):
            raise RuntimeError(f"a placement's type is 'cpu' or 'cuda', not {type!r}")
        grid = np.atleast_1d(np.asarray(ranks))
        if grid.dtype.kind not in "iu" or len(np.unique(grid)) != grid.size:
            raise RuntimeError(f"ranks must be different ints, in lists, but got {ranks!r}")
        if grid.min() < 0 or grid.max() >= world.WORLD_SIZE:
            raise RuntimeError(
                f"the ranks {grid.tolist()} do not all exist in a job of {world.WORLD_SIZE}. Start "
                "more with python -m oneflow.distributed.launch --nproc_per_node."
            )
        self._whole = GlobalLayout(
            type, tuple(grid.ravel().tolist()), grid.shape, (BROADCAST,) * grid.ndim
        )

    @staticmethod
    def all(device_type: str) -> Placement:
        """Every rank of the job, in a row."""
        return Placement(device_type, range(world.WORLD_SIZE))

    @property
    def type(self) -> str:
        """The kind of device: "cpu" or "cuda"."""
        return self._whole.kind

    @property
    def ranks(self) -> np.ndarray:
        """The ranks, in the shape of the mesh."""
        return self._whole.grid

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Placement) and self._whole == other._whole

    def __hash__(self) -> int:
        return hash(self._whole)

    def __reduce__(self) -> tuple:
        return Placement, (self.type, self.ranks.tolist())

    def __repr__(self) -> str:
        return str(self._whole)


@dataclass(frozen=True)
class Sbp:
    """What each rank along one axis of a placement holds: a part, all, or an addend of a tensor."""

    _held: int | Unsplit

    def __call__(self) -> Sbp:
        """Itself, so that `broadcast()` works as `split(0)` does."""
        return self

    def __repr__(self) -> str:
        held = self._held
        return f"oneflow.sbp.{f'split(dim={held})' if isinstance(held, int) else held.value}"


SbpLike = Sbp | Sequence[Sbp]


def split(dim: int | None = None, *, axis: int | None = None) -> Sbp:
    """Each rank holds a part of one dimension. Lower ranks get any rows that are left over.

    >>> flow.sbp.split(1)
    oneflow.sbp.split(dim=1)
    """
    if (dim is None) == (axis is None):
        raise TypeError("split needs one dimension")
    if (dim := operator.index(axis if dim is None else dim)) < 0:  # type: ignore[arg-type]
        raise RuntimeError(f"split needs a dimension that is counted from the left, not {dim}")
    return Sbp(dim)


def placement_of(place: GlobalLayout) -> Placement:
    """A layout's ranks."""
    return Placement(place.kind, place.grid)


def sbp_of(place: GlobalLayout) -> tuple[Sbp, ...]:
    """A layout's sbp for each mesh axis."""
    return tuple(map(Sbp, place.sbp))


def global_layout_of(
    placement: Placement | None, sbp: SbpLike | None, own: Any = None
) -> GlobalLayout:
    """Read `placement=` and `sbp=`. Either may be left out if the tensor has its `own` layout."""
    if isinstance(own, GlobalLayout):
        placement = placement_of(own) if placement is None else placement
        sbp = sbp_of(own) if sbp is None else sbp
    if placement is None or sbp is None:
        raise RuntimeError(
            f"a new global tensor needs both a placement and an sbp, but got {placement} and {sbp}"
        )
    each = sbp if isinstance(sbp, list | tuple) else [sbp]
    if not isinstance(placement, Placement) or not all(isinstance(item, Sbp) for item in each):
        raise TypeError(f"expected a flow.placement and flow.sbp, not {placement!r} and {sbp!r}")
    if len(each) != len(placement._whole.mesh):
        raise RuntimeError(f"{placement} needs an sbp for each of its dimensions, but got {sbp}")
    place_of(placement.type)
    return placement._whole.with_sbp(item._held for item in each)  # type: ignore[union-attr]


def checked_splits(place: GlobalLayout, shape: Shape) -> GlobalLayout:
    """The layout, if a tensor of this shape has the dimensions that it splits."""
    if place != place.fitted(len(shape)):
        raise RuntimeError(f"a tensor of shape {shape} cannot have the sbp {sbp_of(place)}")
    return place


def new_place(device: DeviceLike | None, shape: Shape) -> Location:
    """Read the `device=` of a new tensor. Under `global_mode`, the tensor is global."""
    if isinstance(device, GlobalLayout):
        return checked_splits(device, shape)
    if context.global_mode is not None and not isinstance(device, Place):
        return context.global_mode.fitted(len(shape))
    return place_of(device, context.default_devices[-1])
