"""`DistributedDataParallel` as a wrapper, where OneFlow's changes the module itself."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from ofjax.core.context import context
from ofjax.core.device import DeviceLike
from ofjax.distributed.groups import ProcessGroup, group, resolved
from ofjax.engine.cluster import world
from ofjax.nn.modules.module import Module
from ofjax.nn.parallel.data_parallel import moved
from ofjax.nn.parallel.distributed import replica_of, replicate


class DistributedDataParallel(Module):
    """Runs `module`, whose gradients each `backward()` then averages over all ranks.

    It starts from rank 0's parameters, and takes rank 0's buffers before a forward pass that
    follows a synchronised one, unless `forward_sync_buffers`, or else `broadcast_buffers`, is
    false. With `device_ids`, the inputs are moved to that one device.

    Parameters that a rank did not use are always found. So `find_unused_parameters` is a hint, as
    are `output_device`, `dim`, `static_graph` and the options for buckets.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[DeviceLike] | None = None,
        output_device: DeviceLike | None = None,
        dim: int = 0,
        broadcast_buffers: bool | None = None,
        init_sync: bool = True,
        process_group: ProcessGroup | None = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        check_reduction: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
        *,
        forward_sync_buffers: bool | None = None,
    ) -> None:
        super().__init__()
        if device_ids is not None and len(device_ids) > 1:
            raise ValueError(f"a rank has one device, but got device_ids={list(device_ids)}")
        if resolved(process_group) != group.WORLD:
            raise NotImplementedError(f"gradients are averaged over all ranks, not {process_group}")
        if ignored := getattr(module, "_ddp_params_and_buffers_to_ignore", None):
            raise NotImplementedError(f"all of a module is kept alike, but it leaves out {ignored}")
        self.module, self.process_group = module, group.WORLD
        self.device_ids, self.output_device, self.dim = device_ids, output_device, dim
        self.broadcast_buffers = broadcast_buffers is not False
        self.find_unused_parameters, self.static_graph = find_unused_parameters, static_graph
        self.require_backward_grad_sync = self.require_forward_param_sync = True
        if replica := replicate(self, self.broadcast_buffers and init_sync, init_sync):
            replica.shares_buffers = (
                self.broadcast_buffers if forward_sync_buffers is None else forward_sync_buffers
            )
            replica.averages, replica.skips_unused = False, True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        is_synchronised = context.grad_enabled and self.require_backward_grad_sync
        if replica := replica_of(self):
            replica.watch(self)  # It may have gained parameters.
            if self.require_forward_param_sync:
                replica.update_buffers(self)
            if context.grad_enabled:
                replica.averages = is_synchronised
        elif is_synchronised and world.WORLD_SIZE > 1:
            raise RuntimeError(
                "a copy of a DistributedDataParallel cannot train: wrap its module anew"
            )
        self.require_forward_param_sync = is_synchronised
        args, kwargs = moved((args, kwargs), self.device_ids[0] if self.device_ids else None)
        return self.module(*args, **kwargs)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """The gradients of a forward pass in this block add up, until a later pass averages all."""
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before
