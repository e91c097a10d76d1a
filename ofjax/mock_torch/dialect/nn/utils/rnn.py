"""Packed sequences that are tuples, and lengths that are integers."""

from collections import namedtuple
from collections.abc import Sequence
from typing import Any, Self

from ofjax._tensor import Tensor
from ofjax.nn.utils import rnn

_Fields = namedtuple("_Fields", "data batch_sizes sorted_indices unsorted_indices")


class PackedSequence(_Fields, rnn.PackedSequence):  # type: ignore[misc]
    """Sequences without padding, as a named tuple."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Take what OneFlow's class does, and let that check it."""
        return cls._make(rnn.PackedSequence(*args, **kwargs))

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """The fields are set already, and cannot be again."""


def pack_padded_sequence(
    input: Tensor, lengths: rnn.Lengths, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Pack a batch of `(time, batch, ...)`. With `enforce_sorted`, longer sequences come first."""
    return PackedSequence._make(
        rnn.pack_padded_sequence(input, lengths, batch_first, enforce_sorted)
    )


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack sequences of `(length, ...)`. With `enforce_sorted`, longer ones come first."""
    return PackedSequence._make(rnn.pack_sequence(sequences, enforce_sorted))


def pad_packed_sequence(
    sequence: rnn.PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Undo `pack_padded_sequence`: the batch, and its lengths as int64."""
    padded, lengths = rnn.pad_packed_sequence(sequence, batch_first, padding_value, total_length)
    return padded, lengths.long()
