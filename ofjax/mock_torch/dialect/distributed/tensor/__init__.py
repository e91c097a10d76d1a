"""DTensor's placements. `DTensor` itself is a placeholder."""

from ofjax.mock_torch.dialect.distributed.tensor.placement_types import (
    Partial as Partial,
    Placement as Placement,
    Replicate as Replicate,
    Shard as Shard,
)
