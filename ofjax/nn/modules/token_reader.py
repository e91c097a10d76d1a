"""Batches of tokens from a corpus in Megatron's indexed format."""

import os
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.device import DeviceLike
from ofjax.core.placement import Placement, SbpLike, global_layout_of, new_place
from ofjax.core.staging.batch_feed import arrays_for
from ofjax.core.tensor.base import wrap
from ofjax.engine.cluster import world
from ofjax.engine.place import Place
from ofjax.engine.value import Spec
from ofjax.functions.global_tensors import placed
from ofjax.nn.modules.module import Module
from ofjax.readers.shares import seed_for

# A mark, a version, the type of a token, and the counts of documents and of their bounds.
_HEADER = struct.Struct("<9sQBQQ")
_MARK = b"MMIDIDX\0\0"
_TOKEN_TYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2"}


def _open_corpus(prefix: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All the tokens, mapped and not read, and each document's start and length."""
    index = Path(f"{prefix}.idx").read_bytes()
    mark, _, code, count, bounds = _HEADER.unpack(index[: _HEADER.size].ljust(_HEADER.size))
    if mark != _MARK or code not in _TOKEN_TYPES:
        raise ValueError(
            f"{prefix}.idx is no index of integer tokens: it starts with {index[:18]!r}"
        )
    if len(index) != _HEADER.size + 12 * count + 8 * bounds:
        raise ValueError(
            f"{prefix}.idx has {len(index)} bytes, which is wrong for {count} documents"
        )
    tokens = np.memmap(f"{prefix}.bin", _TOKEN_TYPES[code], "r")
    lengths = np.frombuffer(index, "<i4", count, _HEADER.size).astype(np.int64)
    starts = np.frombuffer(index, "<i8", count, _HEADER.size + 4 * count) // tokens.itemsize
    if (starts + lengths > len(tokens)).any():
        raise ValueError(
            f"{prefix}.bin is cut short: its index reaches past its {len(tokens)} tokens"
        )
    return tokens, starts, lengths


class GPTIndexedBinDataReader(Module):
    """Each call gives `(batch_size, seq_length + 1)` tokens from `data_file_prefix` .idx and .bin.

    The documents are joined end to end, for as many epochs as `num_samples` takes, and cut into
    samples that overlap by one token. After the last sample comes the first again. `split_sizes`
    are the shares of the documents, as for training and testing, of which `split_index` is read.
    """

    def __init__(
        self,
        data_file_prefix: str | os.PathLike,
        seq_length: int,
        num_samples: int,
        batch_size: int,
        dtype: dtypes.DType = dtypes.int64,
        shuffle: bool = True,
        random_seed: int | None = None,
        split_sizes: Sequence[int] | None = None,
        split_index: int | None = None,
        device: DeviceLike | None = None,
        placement: Placement | None = None,
        sbp: SbpLike | None = None,
    ) -> None:
        super().__init__()
        if min(seq_length, num_samples, batch_size) < 1:
            raise ValueError(
                f"the sizes must be positive, not {seq_length, num_samples, batch_size}"
            )
        if device is not None and placement is not None:
            raise ValueError(f"a reader cannot have both the device {device} and a placement")
        self.seq_length, self.batch_size, self.dtype = seq_length, batch_size, dtype
        self._device, self._placement, self._sbp = device, placement, sbp
        self._tokens, starts, lengths = _open_corpus(os.fspath(data_file_prefix))
        shares, part = np.array(split_sizes or [1]), split_index or 0
        ends = [0, *np.rint(shares / shares.sum() * len(lengths)).astype(int).cumsum()]
        own = np.arange(len(lengths))[slice(*ends[part : part + 2])]
        if part not in range(len(shares)) or not lengths[own].any():
            raise ValueError(
                f"split {part} of {shares.tolist()} has none of {len(lengths)} documents"
            )
        rng = np.random.default_rng(seed_for(random_seed, placement is not None) if shuffle else 0)
        arranged = rng.permutation if shuffle else np.asarray
        epochs = -(-(num_samples * seq_length + 1) // lengths[own].sum())
        documents = np.concatenate([arranged(own) for _ in range(epochs)])
        self._ends = lengths[documents].cumsum()
        self._shifts = (starts + lengths)[documents] - self._ends
        self._samples = arranged(np.arange((self._ends[-1] - 1) // seq_length))
        self._taken = 0

    def _next_batch(self, is_global: bool) -> list[np.ndarray]:
        """Local readers of a job take turns. A global one has the whole batch on every rank."""
        rank, ranks = (0, 1) if is_global else (world.RANK, world.WORLD_SIZE)
        first = self._taken + rank * self.batch_size
        samples = self._samples.take(first + np.arange(self.batch_size), mode="wrap")
        self._taken = (self._taken + ranks * self.batch_size) % len(self._samples)
        positions = samples[:, None] * self.seq_length + np.arange(self.seq_length + 1)
        positions += self._shifts[self._ends.searchsorted(positions, "right")]
        return [np.asarray(self._tokens[positions]).astype(self.dtype.numpy)]

    def forward(self) -> Tensor:
        shape, device = (self.batch_size, self.seq_length + 1), self._device
        if self._placement is not None or self._sbp is not None:
            device = global_layout_of(self._placement, self._sbp)
        place = new_place(device, shape)
        spec, is_global = Spec(shape, self.dtype.numpy, place.whole), not isinstance(place, Place)
        (whole,) = arrays_for(lambda ahead: self._next_batch(is_global), [spec])
        return placed(wrap(whole), place)
