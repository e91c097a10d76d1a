"""Data parallelism on local tensors."""

from ofjax.nn.parallel.distributed import DistributedDataParallel as DistributedDataParallel
