"""PyTorch's loader."""

from collections.abc import Callable
from typing import Any, TypeVar

from ofjax.mock_torch.dialect.utils.data._utils.collate import default_collate, default_convert
from ofjax.utils.data import dataloader

_T = TypeVar("_T", covariant=True)
_BaseDataLoaderIter = dataloader._Epoch


class DataLoader(dataloader.DataLoader[_T]):
    """Batches of a data set, which by default are collated as in PyTorch."""

    def _default_collate_fn(self) -> Callable[[Any], Any]:
        return default_convert if self.batch_sampler is None else default_collate
