"""Data sets, samplers and the loader."""

from ofjax.utils.data.collate import default_collate
from ofjax.utils.data.dataloader import DataLoader
from ofjax.utils.data.dataset import (
    ConcatDataset,
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
    random_split,
)
from ofjax.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
)
