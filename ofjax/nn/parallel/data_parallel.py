"""`DataParallel`, for scripts that wrap a model whatever devices there are."""

from collections.abc import Sequence
from typing import Any

from ofjax._tensor import Tensor
from ofjax.core import trees
from ofjax.core.device import DeviceLike
from ofjax.nn.modules.module import Module


class DataParallel(Module):
    """Runs `module` on one device: the one in `device_ids`, or else the one that it is on.

    The inputs are moved there, and the results to `output_device`. As the batch is never cut, `dim`
    has no effect. For several GPUs, use `DistributedDataParallel`.

    >>> list(nn.DataParallel(nn.Linear(2, 1)).state_dict())
    ['module.weight', 'module.bias']
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[DeviceLike] | None = None,
        output_device: DeviceLike | None = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        if device_ids is not None and len(device_ids) > 1:
            raise NotImplementedError(
                f"DataParallel runs on one device, but got device_ids={list(device_ids)}. For "
                "several, start a rank for each, and use nn.parallel.DistributedDataParallel."
            )
        self.module = module.to(device_ids[0]) if device_ids else module
        self.device_ids, self.output_device, self.dim = list(device_ids or ()), output_device, dim

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        first = next(self.module.parameters(), None)
        args, kwargs = moved((args, kwargs), None if first is None else first.device)
        return moved(self.module(*args, **kwargs), self.output_device)


def moved(nest: Any, device: DeviceLike | None) -> Any:
    """The nest with its tensors on a device, if one is given."""
    if device is None:
        return nest
    return trees.mapped(lambda leaf: leaf.to(device) if isinstance(leaf, Tensor) else leaf, nest)
