"""Batches of sequences of unequal lengths: as a list, padded, or packed.

Lengths decide shapes, so they are read. In a Graph, give them as a list of numbers.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.dispatch.dispatcher import dispatch
from ofjax.core.spmd.resharding import value_at
from ofjax.core.tensor.base import require_tensors
from ofjax.engine.value import Value
from ofjax.functions.creation import tensor
from ofjax.functions.shape import cat
from ofjax_ops import indexing, packing

T = TypeVar("T")
R = TypeVar("R")
Lengths = Tensor | Sequence[int] | np.ndarray


def bind(optional: T | None, fn: Callable[[T], R]) -> R | None:
    """`fn(optional)`, or None for None."""
    return None if optional is None else fn(optional)


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """The permutation that undoes this one, or None for None."""
    require_tensors(optional=[permutation])
    return bind(permutation, lambda order: order.argsort().to(order.dtype))


def _cast_to(dtype: dtypes.DType) -> Callable[[PackedSequence], PackedSequence]:
    def method(self: PackedSequence) -> PackedSequence:
        return self.to(dtype)

    method.__doc__ = f"The sequences as {dtype}."
    return method


@dataclasses.dataclass(init=False, eq=False)
class PackedSequence:
    """Sequences without padding, as the recurrent layers take them. It unpacks like a tuple.

    Attributes:
        data: The first item of every sequence, longest sequence first, then the second, and so on.
        batch_sizes: How many sequences have an item at each step. It stays on the CPU.
        sorted_indices: Where in the batch the longest sequence, and each next one, belongs. None if
            the batch is in that order already.
        unsorted_indices: The inverse of that permutation.
    """

    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None

    def __init__(
        self,
        data: Any,
        batch_sizes: Tensor | None = None,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> None:
        if batch_sizes is None and not isinstance(data, tuple | list):
            raise TypeError("a PackedSequence needs batch_sizes, or a pair (data, batch_sizes)")
        self.data, self.batch_sizes = data if batch_sizes is None else (data, batch_sizes)
        require_tensors(self.data, self.batch_sizes)
        if self.batch_sizes.is_cuda:
            raise ValueError(f"batch_sizes must be on the CPU, not on {self.batch_sizes.device}")
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        self.sorted_indices, self.unsorted_indices = sorted_indices, unsorted_indices

    def __iter__(self) -> Iterator[Any]:
        return iter((self.data, self.batch_sizes, self.sorted_indices, self.unsorted_indices))

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]

    def _replace(self, **changes: Any) -> PackedSequence:
        return dataclasses.replace(self, **changes)

    def _holding(self, data: Tensor) -> PackedSequence:
        if data is self.data:
            return self
        orders = [bind(order, lambda order: order.to(data._place.whole)) for order in self[2:]]
        return type(self)(data, self.batch_sizes, *orders)

    @property
    def is_cuda(self) -> bool:
        """Whether the data lives on a GPU."""
        return self.data.is_cuda

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """`Tensor.to` for the data. The permutations follow it to its device."""
        return self._holding(self.data.to(*args, **kwargs))

    def cpu(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """The sequences on the CPU, after `to` with these arguments."""
        return self._holding(self.data.to(*args, **kwargs).cpu())

    def cuda(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """The sequences on a GPU, after `to` with these arguments."""
        return self._holding(self.data.to(*args, **kwargs).cuda())

    byte = _cast_to(dtypes.uint8)
    char = _cast_to(dtypes.int8)
    double = _cast_to(dtypes.float64)
    float = _cast_to(dtypes.float32)
    half = _cast_to(dtypes.float16)
    int = _cast_to(dtypes.int32)
    long = _cast_to(dtypes.int64)
    short = _cast_to(dtypes.int16)


class Packing(NamedTuple):
    """For each item of a flat run, its step and its sequence in a padded batch of these lengths."""

    steps: np.ndarray
    members: np.ndarray
    lengths: np.ndarray

    @classmethod
    def by_sequence(cls, lengths: np.ndarray) -> Packing:
        """One whole sequence after another."""
        members, steps = np.nonzero(np.arange(lengths.max(initial=0)) < lengths[:, None])
        return cls(steps, members, lengths)

    @classmethod
    def by_step(cls, batch_sizes: np.ndarray, order: np.ndarray) -> Packing:
        """One step after another, as in a `PackedSequence`."""
        steps, ranks = np.nonzero(np.arange(len(order)) < batch_sizes[:, None])
        return cls(steps, order[ranks], np.bincount(order[ranks], minlength=len(order)))

    @classmethod
    def of(cls, sequence: PackedSequence) -> Packing:
        """That of a packed sequence, which may have been put together by hand."""
        if not isinstance(sequence, PackedSequence):
            raise TypeError(f"expected a PackedSequence, but got {type(sequence).__name__}")
        sizes = _on_host("batch_sizes", sequence.batch_sizes)
        is_falling = len(sizes) and sizes[-1] > 0 and (np.diff(sizes) <= 0).all()
        if not is_falling or sizes.sum() != len(sequence.data):
            raise RuntimeError(
                f"batch_sizes {sizes} must be positive, never rise, and add up to the "
                f"{len(sequence.data)} items of the data"
            )
        order = np.arange(sizes[0])
        if sequence.sorted_indices is not None:
            order = _on_host("sorted_indices", sequence.sorted_indices)
            if sorted(order) != list(range(sizes[0])):
                raise RuntimeError(f"sorted_indices {order} is no order of {sizes[0]} sequences")
        return cls.by_step(sizes, order)

    def _indices(self, input: Tensor, batch_first: bool) -> list[Value]:
        indices = [value_at(array, input._place.whole) for array in (self.steps, self.members)]
        return indices[::-1] if batch_first else indices

    def pack(self, padded: Tensor, batch_first: bool = False) -> Tensor:
        """Gather the items from a padded batch."""
        return dispatch(indexing.index, padded, *self._indices(padded, batch_first), axes=(0, 1))

    def pad(
        self, items: Tensor, batch_first: bool = False, fill: float = 0.0, length: int | None = None
    ) -> Tensor:
        """Spread the items over a padded batch, which is by default just long enough."""
        grid = length or int(self.lengths.max()), len(self.lengths)
        indices = self._indices(items, batch_first)
        return dispatch(
            packing.spread, items, fill, *indices, grid=grid[::-1] if batch_first else grid
        )


def _on_host(name: str, numbers: Lengths) -> np.ndarray:
    array = np.array(tensor(numbers, dtypes.int64) if isinstance(numbers, Sequence) else numbers)
    if array.ndim != 1:
        raise RuntimeError(f"{name} must be a vector, but the shape is {array.shape}")
    return array.astype(np.int64)


def _lengths_of(padded: Tensor, lengths: Lengths, batch_first: bool) -> tuple[np.ndarray, int]:
    """The length of each sequence of a padded batch, and the length that they are padded to."""
    require_tensors(padded)
    array = _on_host("lengths", lengths)
    if padded.ndim < 2 or len(array) != padded._shape[not batch_first]:
        raise RuntimeError(
            f"got {len(array)} lengths for a batch of shape {padded._shape}, with {batch_first=}"
        )
    return array, padded._shape[bool(batch_first)]


def pack_padded_sequence(
    input: Tensor, lengths: Lengths, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Pack a batch of `(time, batch, ...)`. With `enforce_sorted`, longer sequences come first.

    >>> nn.utils.rnn.pack_padded_sequence(flow.tensor([[1, 2], [3, 0]]), [2, 1]).data.tolist()
    [1, 2, 3]
    """
    array, room = _lengths_of(input, lengths, batch_first)
    if not len(array) or array.min() < 1 or array.max() > room:
        raise RuntimeError(f"packing needs lengths from 1 to {room}, but got {array}")
    if enforce_sorted and (np.diff(array) > 0).any():
        raise RuntimeError(f"the lengths {array} rise. Sort them, or pass enforce_sorted=False.")
    order = np.argsort(-array, kind="stable")
    batch_sizes = (np.arange(array.max())[:, None] < array).sum(1)
    data = Packing.by_step(batch_sizes, order).pack(input, batch_first)
    orders = () if enforce_sorted else (order, order.argsort())
    return PackedSequence(
        data, tensor(batch_sizes), *[tensor(each, device=input._place.whole) for each in orders]
    )


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Undo `pack_padded_sequence`: the batch, and its lengths, which are floats as in OneFlow."""
    layout = Packing.of(sequence)
    if total_length is not None and total_length < layout.lengths.max():
        raise ValueError(
            f"total_length={total_length} is less than the longest length, {layout.lengths.max()}"
        )
    padded = layout.pad(sequence.data, batch_first, padding_value, total_length)
    return padded, tensor(layout.lengths, dtypes.float32)


def pad_sequence(
    sequences: Tensor | Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Join sequences of `(length, ...)` into `(longest, batch, ...)`, in the first one's dtype.

    >>> nn.utils.rnn.pad_sequence([flow.tensor([1, 2]), flow.tensor([3])], True).tolist()
    [[1, 2], [3, 0]]
    """
    if padding_side not in ("left", "right"):
        raise ValueError(f"padding_side must be 'left' or 'right', not {padding_side!r}")
    parts = list(sequences)
    items = cat(parts).to(parts[0].dtype)
    layout = Packing.by_sequence(np.array([len(part) for part in parts]))
    if padding_side == "left":
        slack = layout.lengths.max() - layout.lengths
        layout = layout._replace(steps=layout.steps + slack[layout.members])
    return layout.pad(items, batch_first, padding_value)


def unpad_sequence(
    padded_sequences: Tensor, lengths: Lengths, batch_first: bool = False
) -> list[Tensor]:
    """Undo `pad_sequence`: a copy of each sequence, up to its length."""
    array, room = _lengths_of(padded_sequences, lengths, batch_first)
    layout = Packing.by_sequence(array.clip(0, room))
    return list(layout.pack(padded_sequences, batch_first).split(layout.lengths.tolist()))


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack sequences of `(length, ...)`. With `enforce_sorted`, longer ones come first."""
    lengths = [len(sequence) for sequence in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undo `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
