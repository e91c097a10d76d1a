"""Modules that read a data set's batches, one for each call and without end, in a Graph too."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.device import DeviceLike
from ofjax.core.placement import Placement, SbpLike
from ofjax.core.size import new_shape
from ofjax.core.staging.batch_feed import arrays_for
from ofjax.core.tensor.base import wrap
from ofjax.engine.place import balanced
from ofjax.engine.value import Spec
from ofjax.nn.modules.module import Module
from ofjax.readers import coco, ofrecord
from ofjax.readers.buffers import Draw, TensorBuffer, record
from ofjax.readers.pipeline import Sample, Source, Stage
from ofjax.readers.shares import is_global, seed_for, share_of


def _require_positive(**counts: int) -> None:
    for name, count in counts.items():
        if count < 1:
            raise ValueError(f"{name} must be at least 1, not {count}")


class _SampleReader(Module):
    """A reader whose samples are read and decoded ahead, on threads."""

    def __init__(
        self,
        batch_size: int,
        device: DeviceLike | None,
        placement: Placement | None,
        sbp: SbpLike | None,
    ) -> None:
        super().__init__()
        _require_positive(batch_size=batch_size)
        self.batch_size, self.placement, self.sbp = batch_size, placement, sbp
        self._device, self._taken = device, 0
        self._share = share_of(batch_size, device, placement, sbp)
        self._running: Source | None = None

    def _batches(self) -> Iterator[Sequence[Sample]]:
        raise NotImplementedError

    def _position(self) -> int:
        return self._taken if self._running is None else self._running.taken

    def _source(self) -> Source:
        """A copy, or a fork, has no threads yet, and reads up to where its original was."""
        if self._running is None or self._running.process != os.getpid():
            rows, taken = self._share.rows, self._position()
            batches = self._batches() if rows else itertools.repeat(())
            self._running = Source(itertools.islice(batches, taken, None), rows, taken)
        return self._running

    def _draw(self) -> Draw:
        return Draw(self._source, (self.batch_size,), self._share.place)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_running": None, "_share": None, "_taken": self._position()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._share = share_of(self.batch_size, self._device, self.placement, self.sbp)


class OFRecordReader(_SampleReader):
    """Each call gives the next `batch_size` records, for the `OFRecord...Decoder` modules.

    The files are `ofrecord_dir/part-0` and so on, with the number filled up with zeros to
    `part_name_suffix_length` digits. Each rank of a job reads its own run of them.
    `random_shuffle` mixes the records within a window of `shuffle_buffer_size`, and
    `shuffle_after_epoch` deals the files anew.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     flow.utils.data.write_ofrecord(f"{folder}/part-0", [{"label": n} for n in range(3)])
    ...     records = nn.OFRecordReader(folder, batch_size=4)()
    ...     nn.OFRecordRawDecoder("label", (), flow.int64)(records).tolist()
    [0, 1, 2, 0]
    """

    def __init__(
        self,
        ofrecord_dir: str | os.PathLike,
        batch_size: int = 1,
        data_part_num: int = 1,
        part_name_prefix: str = "part-",
        part_name_suffix_length: int = -1,
        random_shuffle: bool = False,
        shuffle_buffer_size: int = 1024,
        shuffle_after_epoch: bool = False,
        random_seed: int | None = -1,
        device: DeviceLike | None = None,
        placement: Placement | None = None,
        sbp: SbpLike | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(batch_size, device, placement, sbp)
        _require_positive(shuffle_buffer_size=shuffle_buffer_size if random_shuffle else 1)
        if data_part_num < self._share.count:
            raise ValueError(
                f"each of {self._share.count} ranks needs a part, but data_part_num is "
                f"{data_part_num}"
            )
        self.ofrecord_dir, self.data_part_num = os.fspath(ofrecord_dir), data_part_num
        self.part_name_prefix = part_name_prefix
        self.part_name_suffix_length = part_name_suffix_length
        self.random_shuffle, self.shuffle_buffer_size = random_shuffle, shuffle_buffer_size
        self.shuffle_after_epoch = shuffle_after_epoch
        self.seed = seed_for(random_seed, is_global(self._share)) if random_shuffle else None

    def _batches(self) -> Iterator[Sequence[Sample]]:
        share, numbers = self._share, range(self.data_part_num)
        names = [str(number).zfill(self.part_name_suffix_length) for number in numbers]
        parts = [os.path.join(self.ofrecord_dir, self.part_name_prefix + name) for name in names]
        own = balanced(numbers, share.count)[share.number]
        samples = ofrecord.epochs(parts, own, self.shuffle_after_epoch)
        if self.seed is not None:
            seed = self.seed, share.number
            samples = ofrecord.through_a_pool(samples, self.shuffle_buffer_size, seed)
        return (list(itertools.islice(samples, len(share.rows))) for _ in itertools.count())

    def forward(self) -> TensorBuffer:
        return TensorBuffer(self._draw(), Stage(None, ofrecord.parsed, is_kept=True), record)


class COCOReader(_SampleReader):
    """Each call gives a batch of COCO's images and objects, as seven results.

    They are the files' bytes, the ids, the heights and widths, the boxes as `(left, top, right,
    bottom)`, the labels, the polygons' corners, and for each corner its number, its polygon's and
    its object's. The ids and sizes are tensors, and the rest tensor buffers. Ranks take the images
    in turns with `stride_partition`, and otherwise in runs.
    """

    def __init__(
        self,
        annotation_file: str | os.PathLike,
        image_dir: str | os.PathLike,
        batch_size: int,
        shuffle: bool = True,
        random_seed: int | None = None,
        group_by_aspect_ratio: bool = True,
        remove_images_without_annotations: bool = True,
        stride_partition: bool = True,
        device: DeviceLike | None = None,
        placement: Placement | None = None,
        sbp: SbpLike | None = None,
    ) -> None:
        super().__init__(batch_size, device, placement, sbp)
        self.annotation_file, self.image_dir = os.fspath(annotation_file), os.fspath(image_dir)
        self.group_by_aspect_ratio, self.stride_partition = group_by_aspect_ratio, stride_partition
        self.remove_images_without_annotations = remove_images_without_annotations
        self.random_seed = seed_for(random_seed, is_global(self._share)) if shuffle else None

    def _batches(self) -> Iterator[Sequence[Sample]]:
        _, number, count, rows = self._share
        paths = Path(self.annotation_file), Path(self.image_dir)
        pictures = coco.pictures_in(*paths, self.remove_images_without_annotations)
        own = coco.dealt(pictures, number, count, self.stride_partition, self.random_seed)
        batches = coco.in_batches(own, len(rows), self.group_by_aspect_ratio)
        return ([Sample(each, str(each.path)) for each in batch] for batch in batches)

    def forward(self) -> tuple[Any, ...]:
        pictures = TensorBuffer(self._draw())
        return (
            pictures._map(coco.file_of),
            pictures._map(getattr, "id")._tensor((), dtypes.int64),
            pictures._map(getattr, "size")._tensor((2,), dtypes.int32),
            *[pictures._map(getattr, n) for n in ("boxes", "labels", "points", "point_indices")],
        )


class RawReader(Module):
    """Each call gives `(batch_size, *shape)` from files that hold nothing but such samples.

    The last batch of an epoch is filled up from the first samples. `random_shuffle` makes batches
    of random blocks of `shuffle_block_size` samples, by default a rank's whole share of a batch,
    and changes the order of the batches in each epoch.
    """

    def __init__(
        self,
        files: Sequence[str | os.PathLike],
        shape: Sequence[int],
        dtype: dtypes.DType,
        batch_size: int,
        random_shuffle: bool = True,
        shuffle_block_size: int = 0,
        random_seed: int | None = None,
        placement: Placement | None = None,
        sbp: SbpLike | None = None,
    ) -> None:
        super().__init__()
        self.shape, self.dtype, self.batch_size = new_shape((shape,)), dtype, batch_size
        _require_positive(batch_size=batch_size, sample_size=math.prod(self.shape))
        self.files, self.placement, self.sbp = [os.fspath(f) for f in files], placement, sbp
        share = share_of(batch_size, None, placement, sbp)
        rows, left = divmod(batch_size, share.place.ways(0))
        self._block = (
            min(shuffle_block_size, rows) if random_shuffle and shuffle_block_size else rows
        )
        if left or self._block < 1 or rows % self._block:
            raise ValueError(
                f"a batch of {batch_size} cannot be cut evenly for {share.place.ways(0)} ranks, "
                f"and into blocks of {self._block}"
            )
        self._width, sizes = math.prod(self.shape) * dtype.bytes, map(os.path.getsize, self.files)
        self._ends = np.cumsum([0, *map(self._count_in, self.files, sizes)])
        if not self._ends[-1]:
            raise ValueError(f"there are no samples in {self.files}")
        self._batch_count = -(-int(self._ends[-1]) // batch_size)
        self._blocks = np.arange(self._batch_count * batch_size // self._block)
        self.random_seed = seed_for(random_seed, is_global(share)) if random_shuffle else None
        if self.random_seed is not None:
            np.random.default_rng(self.random_seed).shuffle(self._blocks)
        self._order, self._taken = np.arange(self._batch_count), 0

    def _count_in(self, file: str, size: int) -> int:
        if size % self._width:
            raise ValueError(
                f"{file}, record {size // self._width}: the file ends {size % self._width} bytes "
                f"into it, and {self.dtype} of {self.shape} takes {self._width}"
            )
        return size // self._width

    def _next_rows(self, rows: range) -> np.ndarray:
        epoch, step = divmod(self._taken, self._batch_count)
        self._taken += 1
        if self.random_seed is not None and not step:
            np.random.default_rng((self.random_seed, epoch + 1)).shuffle(self._order)
        blocks = self._blocks.reshape(self._batch_count, -1)[self._order[step]]
        samples = (blocks[:, None] * self._block + np.arange(self._block)).ravel() % self._ends[-1]
        samples = samples[rows.start : rows.stop]
        owners = self._ends.searchsorted(samples, "right") - 1
        result = np.empty((len(samples), *self.shape), self.dtype.numpy)
        for owner in np.unique(owners):
            # A map that lives for one call keeps no pages in this process.
            data = np.memmap(self.files[owner], result.dtype, "r").reshape(-1, *self.shape)
            result[owners == owner] = data[samples[owners == owner] - self._ends[owner]]
        return result

    def forward(self) -> Tensor:
        share = share_of(self.batch_size, None, self.placement, self.sbp)
        spec = Spec((self.batch_size, *self.shape), self.dtype.numpy, share.place)
        (batch,) = arrays_for(lambda ahead: [self._next_rows(share.rows)], [spec])
        return wrap(batch)
