"""Data parallelism on local tensors."""

from ofjax.nn.parallel.data_parallel import DataParallel as DataParallel
from ofjax.nn.parallel.distributed import DistributedDataParallel as DistributedDataParallel
