"""The loader."""

from __future__ import annotations

import itertools
import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.context import BaseContext
from typing import Any, Generic, TypeVar

from ofjax.core.dispatch.queueing import separate_step
from ofjax.core.generator import Generator
from ofjax.functions.random import randint
from ofjax.utils.data.collate import default_collate as default_collate, default_convert
from ofjax.utils.data.dataset import Dataset, IterableDataset
from ofjax.utils.data.fetcher import Fetcher
from ofjax.utils.data.pool import Pool
from ofjax.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler
from ofjax.utils.data.worker import ExceptionWrapper

T = TypeVar("T", covariant=True)


class DataLoader(Generic[T]):
    """Batches of a data set, loaded in this process or ahead of time by `num_workers` others.

    The order comes from `shuffle`, a `sampler` of indices, or a `batch_sampler` of lists of them.
    `collate_fn` turns a list of samples into a batch. With `batch_size=None`, samples come singly.

    Each worker is seeded from `generator`, calls `worker_init_fn` with its number, and keeps
    `prefetch_factor` batches ready. Workers end with the epoch, unless they are persistent.
    A `timeout` limits the wait for a batch, in seconds. Batches come in order, even where
    `in_order=False` would allow another.

    >>> from oneflow.utils.data import DataLoader, TensorDataset
    >>> [x.tolist() for x, in DataLoader(TensorDataset(flow.arange(5)), batch_size=2)]
    [[0, 1], [2, 3], [4]]
    """

    def __init__(
        self,
        dataset: Dataset[T],
        batch_size: int | None = 1,
        shuffle: bool | None = False,
        sampler: Iterable | None = None,
        batch_sampler: Iterable[list] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: BaseContext | str | None = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = 2,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        if num_workers < 0 or timeout < 0 or (prefetch_factor is not None and prefetch_factor < 1):
            raise ValueError(
                "num_workers and timeout must not be negative, and prefetch_factor must be "
                f"positive, but they are {num_workers}, {timeout} and {prefetch_factor}"
            )
        if timeout and not num_workers:
            raise ValueError(f"timeout={timeout} needs num_workers > 0")
        if isinstance(multiprocessing_context, str):
            multiprocessing_context = multiprocessing.get_context(multiprocessing_context)
        if not isinstance(multiprocessing_context, BaseContext | None):
            raise TypeError(
                "multiprocessing_context must be a context or the name of a start method, but is "
                f"{multiprocessing_context!r}"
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
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.dataset, self.sampler, self.batch_sampler = dataset, sampler, batch_sampler
        self.batch_size, self.drop_last, self.num_workers = batch_size, drop_last, num_workers
        self.collate_fn = collate_fn or self._default_collate_fn()
        self.pin_memory, self.generator, self.timeout = pin_memory, generator, timeout
        self.worker_init_fn, self.multiprocessing_context = worker_init_fn, multiprocessing_context
        self.prefetch_factor, self.persistent_workers = prefetch_factor or 2, persistent_workers
        self.pin_memory_device, self.in_order = pin_memory_device, in_order
        self._pool: Pool | None = None

    def _default_collate_fn(self) -> Callable[[Any], Any]:
        return default_convert if self.batch_sampler is None else default_collate

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pool": None}

    @property
    def _keys(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> _Epoch:
        stream = self._keys if self._is_stream else None
        fetcher = Fetcher(self.dataset, self.collate_fn, self.batch_sampler is not None, stream)
        with separate_step("numpy"):
            # It is drawn even without workers, so that their number does not change the order.
            seed = randint(2**62, (), generator=self.generator).item()
            if not self.num_workers:
                return _Epoch(self, fetcher.batches(self._keys))
            pool = self._idle_pool() or self._new_pool(fetcher, seed)
            keys = itertools.repeat(None) if self._is_stream else self._keys
            return _Epoch(self, pool.epoch(keys, is_last=pool is not self._pool))

    def _idle_pool(self) -> Pool | None:
        return self._pool if self._pool is not None and self._pool.is_idle else None

    def _new_pool(self, fetcher: Fetcher, seed: int) -> Pool:
        pool = Pool(self.prefetch_factor, self.timeout)
        context = self.multiprocessing_context or multiprocessing.get_context()
        pool.start(context, fetcher, self.num_workers, seed, self.worker_init_fn)
        self._pool = pool if self.persistent_workers else None
        return pool


class _Epoch:
    """One pass over a loader. It can go on after a batch that raised."""

    def __init__(self, loader: DataLoader, batches: Iterator[Any]) -> None:
        self._loader, self._batches = loader, batches

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> _Epoch:
        return self

    def __next__(self) -> Any:
        # Ops on samples differ from batch to batch. In the step's queue they would stop it from
        # repeating, and they are not worth compiling on their own.
        with separate_step("numpy"):
            batch = next(self._batches)
        if isinstance(batch, ExceptionWrapper):
            del self  # Or the traceback would keep the workers alive.
            batch.reraise()
        return batch

    next = __next__
