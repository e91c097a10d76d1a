"""Data sets, samplers and the loader."""

from ofjax.utils.data import _utils
from ofjax.utils.data.collate import default_collate, default_convert
from ofjax.utils.data.dataloader import DataLoader
from ofjax.utils.data.dataset import (
    ChainDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
    random_split,
)
from ofjax.utils.data.distributed import DistributedSampler
from ofjax.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)
from ofjax.utils.data.worker import get_worker_info
