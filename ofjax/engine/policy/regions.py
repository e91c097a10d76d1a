"""Regions: stretches of a trace that may be compiled alone, and the sites where they occur."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import chain, groupby, pairwise
from typing import Any

import numpy as np

from ofjax.engine.kernel import Kernel, digest
from ofjax.engine.lru import LruCache
from ofjax.engine.policy import bounds, cutting
from ofjax.engine.trace import Entry, Trace
from ofjax.engine.value import Spec

# A region that has had this many sizes is taken to vary, even if no one site has seen it do so.
_MANY_VARIANTS = 16
# Ops of fixed sizes that take this long in NumPy are compiled once, and not for every bound.
_WORTH_A_REGION = 4000


class Region:
    """Ops and their wiring, at any sizes. Its inputs are in the first slots.

    Attributes:
        dead: The inputs that may be donated.
        replaced: For an output that is written over an input, that input.
        pattern: Which of its sizes have varied and can be padded, if any have.
        cuts: Where its parts start, and then its length. It comes apart as its sizes vary.
        version: Changes with `pattern`, and with `accounts`.
        accounts: The ledger's, for the bounds that it has thought of.
    """

    def __init__(self, key: int, wiring: tuple) -> None:
        self.key = key
        self._calls, self.outputs, self.dead, self.replaced = wiring
        self.slot_count = self._calls[-1][1].stop
        makers = {s: (op, i) for op, call in enumerate(self._calls) for i, s in enumerate(call[1])}
        self._makers = [makers[slot] for slot in self.outputs]
        self.pattern: bounds.Pattern | None = None
        self.cuts = [0, len(self._calls)]
        self.version = 0
        self.accounts: dict[Any, Any] = {}
        self._varying: np.ndarray | None = None
        self._latest: np.ndarray | None = None
        self._change: tuple = ()
        self._variants = 0

    def trace(self, kernels: Sequence[Kernel]) -> Trace:
        entries = [Entry(kernel, *call) for kernel, call in zip(kernels, self._calls)]
        return Trace(tuple(entries), self.outputs)

    def output_specs(self, kernels: Sequence[Kernel]) -> list[Spec]:
        return [kernels[op].outputs[position] for op, position in self._makers]

    def note(self, kernels: Sequence[Kernel], sizes: np.ndarray, before: np.ndarray | None) -> None:
        """Learn from new sizes, and from those that their site had `before`.

        Two sites may differ for good, as the layers of a model do, so they are not compared.
        """
        self._variants += 1
        if before is None and self._variants > _MANY_VARIANTS:
            before = self._latest
        self._latest = sizes
        change = sizes.tobytes(), before is not None and before.tobytes()
        if change == self._change or (self.pattern is None and before is None):
            return  # The blocks of a model each report the same change.
        self._change = change
        before = sizes if before is None else before
        varying = sizes != before
        if self.pattern is None or self._varying is None:
            classes = bounds.classes_of(sizes, before)
        else:
            classes, varying = self.pattern.classes, varying | self._varying
            if (varying == self._varying).all() and (sizes == sizes[classes]).all():
                return
            classes = bounds.classes_of(classes, sizes, before)
        rigid, self._varying = bounds.rigid_of(kernels), varying
        self.pattern = bounds.Pattern.of(classes, varying, rigid)
        self.cuts = _cuts(kernels, varying, rigid)
        self.version += 1


def _cuts(kernels: Sequence[Kernel], varying: np.ndarray, rigid: np.ndarray) -> list[int]:
    """Cut around each op that varies and cannot be padded, and each heavy run that never varies."""
    ends = np.cumsum([len(bounds.sizes_of([kernel])) for kernel in kernels])

    def ops_with(sizes: np.ndarray) -> set[int]:
        return set(np.searchsorted(ends, np.flatnonzero(sizes), "right").tolist())

    cuts = set(cutting.around(ops_with(varying & rigid), len(kernels)))
    for varies, group in groupby(range(len(kernels)), ops_with(varying).__contains__):
        run = list(group)
        if not varies and sum(kernels[op].cost.numpy for op in run) > _WORTH_A_REGION:
            cuts |= {run[0], run[-1] + 1}
    return sorted(cuts)


_regions: LruCache[int, Region] = LruCache(4096)


class Layout:
    """What follows from a queue's structure: the ops that are needed, and when each slot dies.

    Attributes:
        positions: Where the needed ops are among those recorded.
        calls: The sources and the targets of each.
        frees: For each, the slots that nothing needs afterwards.
    """

    def __init__(
        self,
        entries: Sequence[Entry],
        needed: Trace,
        kept: Collection[int],
        replaced: Mapping[int, int],
    ) -> None:
        starts = {entry.targets.start for entry in needed.entries}
        self.positions = [i for i, entry in enumerate(entries) if entry.targets.start in starts]
        self.calls = [(sources, targets) for _, sources, targets in needed.entries]
        self.replaced = {new: replaced[new] for new in needed.outputs if new in replaced}
        self.last_reader = {slot: i for i, call in enumerate(self.calls) for slot in chain(*call)}
        self.last_use = self.last_reader | dict.fromkeys([*needed.outputs, *kept], len(self.calls))
        # An input that was written over stays, to be put back if its successor fails.
        self.fallbacks = set(self.replaced.values())
        self.frees: list[list[int]] = [[] for _ in range(len(self.calls) + 1)]
        for slot, position in self.last_use.items():
            if slot not in self.fallbacks:
                self.frees[position].append(slot)
        self._sites: dict[tuple[int, int], Site] = {}

    def site(self, start: int, stop: int, kernels: Sequence[Kernel]) -> Site:
        """The site of these ops. `kernels` are those of all the needed ones."""
        if (site := self._sites.get((start, stop))) is None:
            site = self._sites[start, stop] = Site(self, start, stop, kernels[start:stop])
        return site


class Site:
    """One occurrence of a region.

    Attributes:
        span: Where its first op and its last are among those that were recorded.
        inputs: The queue's slots that hold the region's inputs, as do `outputs` for its outputs.
        shared: The inputs that a later op reads too.
        frees: The slots that nothing needs afterwards.
        cuts: Where it is cut into parts, once that has been decided.
        latest: The ledger's note of the kernels that it last had, and their variant.
    """

    def __init__(self, layout: Layout, start: int, stop: int, kernels: Sequence[Kernel]) -> None:
        self.start, self.stop = start, stop
        self.span = layout.positions[start], layout.positions[stop - 1]
        calls, last_use = layout.calls[start:stop], layout.last_use
        made = [slot for _, targets in calls for slot in targets]
        specs = {
            s: spec for k, (sources, _) in zip(kernels, calls) for s, spec in zip(sources, k.inputs)
        }
        own = set(made)
        self.inputs = [slot for slot in specs if slot not in own]
        self.outputs = [slot for slot in made if last_use[slot] >= stop]
        self.shared = [slot for slot in self.inputs if layout.last_reader[slot] >= stop]
        self.frees = [slot for slots in layout.frees[start:stop] for slot in slots]
        local = {slot: number for number, slot in enumerate([*self.inputs, *made])}
        replaced = {
            local[new]: local[old]
            for new in self.outputs
            if (old := layout.replaced.get(new, -1)) in local
        }
        overwritten = set(replaced.values())
        dead = [
            number
            for number, slot in enumerate(self.inputs)
            if last_use[slot] < stop and specs[slot].place is not None
            if slot not in layout.fallbacks or number in overwritten
        ]
        renumbered = [
            ([local[s] for s in sources], range(local[targets[0]], local[targets[-1]] + 1))
            for sources, targets in calls
        ]
        wiring = renumbered, tuple(local[slot] for slot in self.outputs), dead, replaced
        key = digest([kernel.structure for kernel in kernels], wiring)
        self.region = _regions.get(key) or Region(key, wiring)
        _regions.put(key, self.region)
        self.cuts: list[int] | None = None
        self.latest: tuple[Sequence[Kernel], Any] = (), None
        self.sizes: np.ndarray | None = None

    def spans(self, cuts: Sequence[int]) -> list[tuple[int, int]]:
        """The start and the stop of each part, given cuts that count from the site's own start."""
        return list(pairwise([self.start + cut for cut in cuts]))
