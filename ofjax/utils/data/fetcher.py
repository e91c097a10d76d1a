"""From keys to batches, in whichever process loads them."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ofjax.functions.creation import tensor
from ofjax.utils.data.collate import default_collate
from ofjax.utils.data.dataset import Subset, TensorDataset


@dataclass
class Fetcher:
    """All that a worker needs of a loader. A key is an index, or a list of them if `is_batched`.

    Attributes:
        stream: For an `IterableDataset`, its samples or lists of them, which stand in for keys.
    """

    dataset: Any
    collate: Callable[[Any], Any]
    is_batched: bool
    stream: Iterable | None

    def fetch(self, key: Any) -> Any:
        """The batch for a key."""
        try:
            if self.stream is not None:
                return self.collate(key)
            if not self.is_batched:
                return self.collate(self.dataset[key])
            is_default = inspect.unwrap(self.collate) is default_collate
            if is_default and (rows := _gather_rows(self.dataset, key)):
                return rows
            if fetch_many := getattr(self.dataset, "__getitems__", None):
                return self.collate(fetch_many(key))
            return self.collate([self.dataset[index] for index in key])
        except StopIteration as error:  # It would end the epoch without a word.
            raise RuntimeError("the data set or collate_fn raised StopIteration") from error

    def batches(self, keys: Iterable) -> Iterator[Any]:
        """The batch for each key. Unlike a generator, this goes on after one that fails."""
        return map(self.fetch, keys)


def _gather_rows(dataset: Any, indices: list) -> list | None:
    """A batch of a TensorDataset by one gather for each tensor. None for any other data set."""
    getitem = getattr(type(dataset), "__getitem__", None)
    if getitem is Subset.__getitem__:
        return _gather_rows(dataset.dataset, [dataset.indices[index] for index in indices])
    return list(dataset[tensor(indices)]) if getitem is TensorDataset.__getitem__ else None
