"""Descriptions that libraries make as they are imported. Only a `DTensor` would take one."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Placement:
    """What each rank holds."""


@dataclass(frozen=True)
class Shard(Placement):
    """A part of one dimension."""

    dim: int


@dataclass(frozen=True)
class Replicate(Placement):
    """The whole."""


@dataclass(frozen=True)
class Partial(Placement):
    """A term of a reduction."""

    reduce_op: str = "sum"
