"""PyTorch's `SyncBatchNorm`."""

from typing import Any

from ofjax import nn
from ofjax.core.device import DeviceLike
from ofjax.core.dtype import DType
from ofjax.engine.cluster import world


def _require_all_ranks(process_group: Any) -> None:
    if process_group is not None and process_group.size() != world.WORLD_SIZE:
        raise NotImplementedError(
            f"SyncBatchNorm spans all {world.WORLD_SIZE} ranks, and cannot be limited to a group "
            f"of {process_group.size()}"
        )


class SyncBatchNorm(nn.SyncBatchNorm):
    """A BatchNorm over all ranks' batches. A `process_group` must hold every rank."""

    process_group = None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        _require_all_ranks(process_group)
        options = eps, momentum, affine, track_running_stats
        super().__init__(num_features, *options, device, dtype, bias=bias)

    @classmethod
    def convert_sync_batchnorm(cls, module: nn.Module, process_group: Any = None) -> nn.Module:
        """The module, with each BatchNorm replaced by one of these on the same tensors."""
        _require_all_ranks(process_group)
        return super().convert_sync_batchnorm(module)
