"""Which of a trace's sizes a program takes as data, and up to which bounds."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from ofjax.engine.kernel import Kernel, PaddableKernel, Sizing, cost_of, digest, digest_of_bytes
from ofjax.engine.padding.axes import Dim, Dynamic
from ofjax.engine.tracing.costs import Cost

Rounding = Callable[[int], int]


def coarse(size: int) -> int:
    """The next power of two. A few of these cover all sizes."""
    return max(8, 1 << (size - 1).bit_length())


def roomy(size: int) -> int:
    """The next of 128, 512, 2048 and so on. A size that grows outlasts few of these."""
    bound = 128
    while bound < size:
        bound *= 4
    return bound


def fine(size: int) -> int:
    """The next of four bounds to each doubling."""
    step = max(coarse(size) // 8, 2)
    return -(-size // step) * step


def beyond(size: int) -> int:
    """A bound that leaves some padding."""
    return fine(size + 1)


def with_members(kernels: Sequence[Kernel]) -> Iterator[Kernel]:
    """The kernels, each followed by those that it is made of."""
    for kernel in kernels:
        yield kernel
        if kernel.members:
            yield from with_members(kernel.members)


def sizes_of(kernels: Sequence[Kernel]) -> np.ndarray:
    """All the kernels' sizes, as one vector."""
    return np.frombuffer(b"".join([kernel.packed_sizes for kernel in kernels]), np.int64)


def rigid_of(kernels: Sequence[Kernel]) -> np.ndarray:
    """Where in that vector a size cannot be padded."""
    every = [(range(len(kernel.sizes)), kernel.rigid) for kernel in with_members(kernels)]
    return np.array([i in rigid for positions, rigid in every for i in positions], bool)


def classes_of(*samples: np.ndarray) -> np.ndarray:
    """For each position, the first one that is equal to it in all the vectors."""
    _, first, which = np.unique(samples, return_index=True, return_inverse=True, axis=1)
    return first[which.ravel()]


class Pattern(NamedTuple):
    """Which sizes are data. Sizes that have always been equal are a class, and one number.

    Attributes:
        classes: For each position in the vector, the first one of its class.
    """

    classes: np.ndarray
    is_dynamic: np.ndarray

    @staticmethod
    def of(classes: np.ndarray, wanted: np.ndarray, rigid: np.ndarray) -> Pattern:
        return Pattern(classes, wanted & ~np.isin(classes, classes[rigid]))


class Padding:
    """The bounds of one program, chosen to fit some kernels. It serves all that it `covers`.

    Attributes:
        sources: The positions in the vector of the sizes that the program takes as data.
        sizings: For each kernel, its sizes, with the index in `sources` as each dynamic value.
        edges: For each of those, its bound in the program's arguments and results.
        cost: That of the kernels at the bounds.
    """

    def __init__(self, kernels: Sequence[Kernel], pattern: Pattern, rounded: Rounding) -> None:
        self._pattern, self._sizes, self._rounded = pattern, sizes_of(kernels), rounded
        self.sources = np.unique(pattern.classes[pattern.is_dynamic])
        indexes = np.where(pattern.is_dynamic, np.searchsorted(self.sources, pattern.classes), -1)
        self.edges: dict[int, int] = {}
        self._limits = np.full(len(self.sources), np.iinfo(np.int64).max)
        # Each block of a model repeats the same calls, so every distinct one is worked out once.
        packed, ends = indexes.tobytes(), accumulate([len(k.packed_sizes) for k in kernels])
        calls = [k.packed_key + packed[i:j] for k, (i, j) in zip(kernels, pairwise([0, *ends]))]
        sizings, costs = {}, {}
        for call, kernel in dict(zip(calls, kernels)).items():
            own = np.frombuffer(call, np.int64, offset=len(kernel.packed_key))
            sizings[call] = self._sizing(kernel, iter(own.tolist()))
            costs[call] = cost_of(kernel, sizings[call])
        self.sizings = [sizings[call] for call in calls]
        self.cost = Cost.total([costs[call] for call in calls])
        fixed = np.where(indexes < 0, self._sizes, 0).tobytes()
        self.key = digest(digest_of_bytes(fixed, packed), [*sizings.values()], self.edges)

    def _sizing(self, kernel: Kernel, remaining: Iterator[int]) -> Sizing | None:
        indexes = list(islice(remaining, len(kernel.sizes)))
        dims: list[Dim] = list(kernel.sizes)
        if is_padded := max(indexes, default=-1) >= 0:
            assert isinstance(kernel, PaddableKernel)
            known = [size if i < 0 else self.edges.get(i) for i, size in zip(indexes, kernel.sizes)]
            suited = kernel.bounds(known, self._rounded)
            for position, (index, size) in enumerate(zip(indexes, kernel.sizes)):
                if index >= 0:
                    is_length = position in kernel.lengths
                    limit = self._bound(index, size, suited[position]) if is_length else size
                    dims[position] = Dynamic(limit, index)
        members = [self._sizing(member, remaining) for member in kernel.members]
        return Sizing(dims, members) if is_padded or kernel.members else None

    def _bound(self, index: int, size: int, suited: int) -> int:
        """The bound of an axis inside one kernel, where it would be `suited` to the others."""
        own = self._rounded(size)
        suited = suited if suited >= size else own
        # Neighbouring programs round a size alike, and a cache that grows by one keeps its bound.
        edge = self.edges.setdefault(index, own if abs(suited - own) <= own // 8 else suited)
        self._limits[index] = min(self._limits[index], suited, edge)
        return suited

    def covers(self, sizes: np.ndarray) -> bool:
        """Whether the program is right for kernels of the same structures, with these sizes."""
        classes, is_dynamic = self._pattern
        if (sizes[self.sources] > self._limits).any():
            return False
        return bool((sizes == np.where(is_dynamic, sizes[classes], self._sizes)).all())

    def with_values(self, values: Sequence[Any]) -> list[Sizing | None]:
        """The `sizings`, with the true sizes that a program was given."""

        def filled(sizing: Sizing | None) -> Sizing | None:
            if sizing is None:
                return None
            dims = [
                Dynamic(d.bound, values[d.value]) if type(d) is Dynamic else d for d in sizing.dims
            ]
            return Sizing(dims, list(map(filled, sizing.members)))

        return list(map(filled, self.sizings))
