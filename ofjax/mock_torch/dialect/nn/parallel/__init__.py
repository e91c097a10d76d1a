"""Where `torch.nn.parallel` differs from OneFlow's."""

from ofjax.mock_torch.dialect.nn.parallel.distributed import (
    DistributedDataParallel as DistributedDataParallel,
)
