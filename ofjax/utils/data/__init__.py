"""Data sets, samplers and the loader."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from ofjax.core.absent import absent_from as _absent_from
from ofjax.readers.ofrecord import write_ofrecord as write_ofrecord
from ofjax.utils.data import (
    _utils as _utils,
    dataloader as dataloader,
    dataset as dataset,
    distributed as distributed,
    sampler as sampler,
)
from ofjax.utils.data.collate import (
    default_collate as default_collate,
    default_convert as default_convert,
)
from ofjax.utils.data.dataloader import DataLoader as DataLoader
from ofjax.utils.data.dataset import (
    ChainDataset as ChainDataset,
    ConcatDataset as ConcatDataset,
    Dataset as Dataset,
    IterableDataset as IterableDataset,
    Subset as Subset,
    TensorDataset as TensorDataset,
    random_split as random_split,
)
from ofjax.utils.data.distributed import DistributedSampler as DistributedSampler
from ofjax.utils.data.sampler import (
    BatchSampler as BatchSampler,
    RandomSampler as RandomSampler,
    Sampler as Sampler,
    SequentialSampler as SequentialSampler,
    SubsetRandomSampler as SubsetRandomSampler,
    WeightedRandomSampler as WeightedRandomSampler,
)
from ofjax.utils.data.worker import get_worker_info as get_worker_info

if not _TYPE_CHECKING:
    __getattr__ = _absent_from(__name__)
