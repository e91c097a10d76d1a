"""Where a tensor's elements are kept."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ofjax.core.dispatch.queueing import before_read, host_value
from ofjax.core.tensor.base import base_of
from ofjax.engine.place import Place
from ofjax.engine.spmd.sharding import piece_of
from ofjax.engine.value import Offloaded

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


def data_ptr(input: Tensor) -> int:
    """The address of the first element, or 0 if there is none.

    It stays the same, and readable, while the tensor lives. The memory has the elements as of this
    call, and on the CPU a write to it counts until the next op on the tensor.
    """
    if input.is_meta or not input.numel():
        return 0
    before_read()
    return input._storage.address() + input.storage_offset() * input.element_size()


def is_view(input: Tensor) -> bool:
    """Whether the tensor was made as a view of another."""
    return base_of(input) is not input


def get_device(input: Tensor) -> int:
    """The number of the tensor's GPU, or -1 on the CPU."""
    return input.device.index if input.is_cuda else -1


def pin_memory(input: Tensor) -> Tensor:
    """The tensor itself: JAX stages its own copies to a GPU."""
    if input.is_cuda:
        raise RuntimeError(f"only a tensor on the CPU can be pinned, but this is on {input._place}")
    return input


def is_pinned(input: Tensor) -> bool:
    """Whether the memory is page-locked, which it never is."""
    return False


def is_offloaded(input: Tensor) -> bool:
    """Whether a GPU tensor's elements wait in the host's memory."""
    value = input._storage.value
    return isinstance(value, Offloaded) and isinstance(value.data, np.ndarray)


def offload(input: Tensor) -> None:
    """Free a GPU tensor's memory, and keep its elements on the host until `load`.

    An op on it meanwhile works, on a temporary copy. On the CPU, this does nothing.
    """
    if input.is_cuda:
        value = input._storage.load()
        if (piece := piece_of(value.computed(), value.spec)) is not None:
            input._storage.store(Offloaded(value.spec, np.array(piece)))


def load(input: Tensor) -> None:
    """Bring an offloaded tensor's elements back to its GPU."""
    # A global one comes back at its next use.
    if is_offloaded(input) and isinstance(place := input._place, Place):
        input._storage.store(host_value(input._storage.load().to_numpy(), place))
