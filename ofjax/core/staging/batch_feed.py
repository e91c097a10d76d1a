"""Arrays that come from a reader: at once, or in a Graph anew for each call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ofjax.core.context import context
from ofjax.core.spmd.resharding import value_at
from ofjax.engine.place import GlobalLayout
from ofjax.engine.value import Spec, Value

Producer = Callable[[int], Sequence[np.ndarray]]
"""Gives this rank's rows of the next batch's arrays, and may prepare so many batches more."""


class BatchFeed(NamedTuple):
    """A call of a reader in a recording, with a placeholder for each array that it produces."""

    produce: Producer
    placeholders: list[Value]


def arrays_for(produce: Producer, specs: Sequence[Spec]) -> list[Value]:
    """The next batch's arrays, or while recording what stands for them."""
    if (capture := context.capture) is None:
        return list(map(from_rows, produce(1), specs))
    placeholders = list(map(capture.recording.placeholder, specs))
    capture.batch_feeds.append(BatchFeed(produce, placeholders))
    return placeholders


def from_rows(rows: np.ndarray, spec: Spec) -> Value:
    """The value of which this rank holds these rows."""
    if isinstance(place := spec.place, GlobalLayout) and not (place.is_whole and place.is_here):
        return Value(spec, rows if place.is_here else None)
    return value_at(rows, place)


def repeated(feeds: Sequence[BatchFeed], count: int) -> Producer:
    """The arrays of all the feeds, for so many turns of a loop, joined as the loop cuts them."""
    for spec in [value.spec for feed in feeds for value in feed.placeholders]:
        if count > 1 and spec.place and spec.shape[0] % spec.place.ways(0):
            raise RuntimeError(
                f"under gradient accumulation a reader's batch of {spec.shape[0]} must split "
                f"evenly among its {spec.place.ways(0)} ranks"
            )
    producers = [feed.produce for feed in feeds]

    def produce(ahead: int) -> Sequence[np.ndarray]:
        turns = [[*chain(*[each(ahead * count) for each in producers])] for _ in range(count)]
        return turns[0] if count == 1 else list(map(np.concatenate, zip(*turns)))

    return produce
