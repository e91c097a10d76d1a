"""Tensors to and from PyTorch, on the CPU. The two share memory, but no history."""

import importlib
from typing import Any

from ofjax._tensor import Tensor
from ofjax.functions.exchange import from_dlpack


def from_torch(torch_tensor: Any) -> Tensor:
    """A tensor on the memory of a PyTorch tensor."""
    return from_dlpack(torch_tensor.detach())


def to_torch(flow_tensor: Tensor) -> Any:
    """A PyTorch tensor on the memory of a tensor."""
    return importlib.import_module("torch").from_dlpack(flow_tensor)
