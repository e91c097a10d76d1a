"""The loader."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from ofjax.core.generator import Generator
from ofjax.core.recorder import separate_step
from ofjax.functions.creation import tensor
from ofjax.utils.data.collate import default_collate as default_collate
from ofjax.utils.data.collate import default_convert
from ofjax.utils.data.dataset import Dataset, IterableDataset, Subset, TensorDataset
from ofjax.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler

T = TypeVar("T", covariant=True)


class DataLoader(Generic[T]):
    """Batches of a data set, loaded in this process.

    The order comes from `shuffle`, a `sampler` of indices, or a `batch_sampler` of lists of them.
    `collate_fn` turns a list of samples into a batch. With `batch_size=None`, samples come singly.

    >>> from oneflow.utils.data import DataLoader, TensorDataset
    >>> [x.tolist() for x, in DataLoader(TensorDataset(flow.arange(5)), batch_size=2)]
    [[0, 1], [2, 3], [4]]
    """

    def __init__(
        self,
        dataset: Dataset[T],
        batch_size: int | None = 1,
        shuffle: bool = False,
        sampler: Iterable | None = None,
        batch_sampler: Iterable[list] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int = 2,
        persistent_workers: bool = False,
    ) -> None:
        if num_workers < 0:
            raise ValueError(f"num_workers must not be negative, but got {num_workers}")
        if num_workers and (worker_init_fn or timeout):
            raise NotImplementedError(
                "samples are loaded in this process, so worker_init_fn and timeout cannot apply"
            )
        self._is_stream = isinstance(dataset, IterableDataset)
        orders = [shuffle, sampler is not None, batch_sampler is not None, self._is_stream]
        if sum(map(bool, orders)) > 1:
            raise ValueError(
                "the order can come from only one of shuffle, sampler, batch_sampler and an "
                "IterableDataset"
            )
        if (batch_sampler is not None and batch_size != 1) or (
            drop_last and (batch_sampler is not None or batch_size is None)
        ):
            raise ValueError(
                f"batch_size={batch_size} and drop_last={drop_last} apply only where the loader "
                "makes the batches: without a batch_sampler, and with a batch_size"
            )
        source: Any = dataset
        if self._is_stream:
            sampler = source
        elif sampler is None:
            sampler = (
                RandomSampler(source, generator=generator) if shuffle else SequentialSampler(source)
            )
        if batch_sampler is None and batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.dataset, self.sampler, self.batch_sampler = dataset, sampler, batch_sampler
        self.batch_size, self.drop_last, self.num_workers = batch_size, drop_last, num_workers
        self.collate_fn: Callable = collate_fn or (
            default_convert if batch_sampler is None else default_collate
        )

    def __len__(self) -> int:
        return len(self.sampler if self.batch_sampler is None else self.batch_sampler)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Any]:
        keys = iter(self.sampler if self.batch_sampler is None else self.batch_sampler)
        while True:
            # Ops on samples differ from batch to batch. In the step's queue they would stop it
            # from repeating, and they are not worth compiling on their own.
            with separate_step("numpy"):
                batch = [self._fetch(key) for key in itertools.islice(keys, 1)]
            if not batch:
                return
            yield batch.pop()

    def _fetch(self, key: Any) -> Any:
        if self.batch_sampler is None:
            return self.collate_fn(key if self._is_stream else self.dataset[key])
        if self.collate_fn is default_collate and (rows := _gather_rows(self.dataset, key)):
            return rows
        return self.collate_fn(key if self._is_stream else [self.dataset[index] for index in key])


def _gather_rows(dataset: Any, indices: list) -> list | None:
    """A batch of a TensorDataset by one gather for each tensor. None for any other data set."""
    getitem = getattr(type(dataset), "__getitem__", None)
    if getitem is Subset.__getitem__:
        return _gather_rows(dataset.dataset, [dataset.indices[index] for index in indices])
    return list(dataset[tensor(indices)]) if getitem is TensorDataset.__getitem__ else None
