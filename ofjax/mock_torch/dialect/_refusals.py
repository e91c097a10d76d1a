"""Calls that OneFlow takes and PyTorch refuses. Programs rely on some of these errors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.context import context
from ofjax.core.dialect import in_pytorch
from ofjax.core.tensor.mutation import is_trained
from ofjax.functions import conversion, creation, random


@in_pytorch(Tensor.__len__)
def _len(self: Tensor) -> int:
    if not self._shape:
        raise TypeError("len() of a 0-d tensor")
    return self._shape[0]


@in_pytorch(Tensor.numpy)
def _numpy(self: Tensor, *, force: bool = False) -> np.ndarray:
    if self.dtype is dtypes.bfloat16:
        raise TypeError("NumPy has no bfloat16: call .float() first")
    if self.requires_grad and context.grad_enabled and not force:
        raise RuntimeError("numpy() cannot take a tensor that requires grad: detach() it first")
    return conversion.numpy(self)


@in_pytorch(Tensor.backward)
def _backward(self: Tensor, gradient: Tensor | None = None, *args: Any, **kwargs: Any) -> None:
    if gradient is None and self.is_complex():
        raise RuntimeError(f"backward() of a {self.dtype.numpy} tensor needs a gradient")
    Tensor.backward(self, gradient, *args, **kwargs)


def _on_the_tape(write: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if context.grad_enabled and is_trained(self):
            raise RuntimeError(
                f"{write.__name__} cannot write to a leaf that requires grad, or to a view of one. "
                "Do it under torch.no_grad()."
            )
        return write(self, *args, **kwargs)

    return method


def _with_a_size(factory: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def method(self: Tensor, *sizes: Any, **options: Any) -> Tensor:
        if not sizes and "size" not in options:
            raise TypeError(f"{factory.__name__} needs a size, such as {self._shape}")
        return factory(self, *sizes, **options)

    return method


in_pytorch(Tensor.copy_)(_on_the_tape(conversion.copy_))
in_pytorch(Tensor.normal_)(_on_the_tape(random.normal_))
in_pytorch(Tensor.uniform_)(_on_the_tape(random.uniform_))
in_pytorch(Tensor.new_ones)(_with_a_size(creation.new_ones))
in_pytorch(Tensor.new_zeros, Tensor.new_empty)(_with_a_size(creation.new_zeros))
