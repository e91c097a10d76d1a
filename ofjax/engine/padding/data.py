"""Arrays that keep their padding between programs."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_ALIGNMENT = 64


class Padded:
    """A JAX array whose first `shape` elements are real. To cut off the rest would be a compile."""

    __slots__ = ("array", "shape")

    def __init__(self, array: Any, shape: tuple[int, ...]) -> None:
        self.array, self.shape = array, shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(np.asarray(self.array)[tuple(map(slice, self.shape))], dtype, copy=copy)

    def exact(self) -> Any:
        """The real elements as a JAX array on the same device. They go by way of the host."""
        return jax.device_put(np.array(self), self.array.sharding)


def aligned_empty(shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    """A new array that XLA reads in place. It would copy one that is not aligned."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(shape)


def padded_on_host(data: Any, shape: Sequence[int]) -> np.ndarray:
    """A copy with padding: NaN, or an index out of range, so that a missing mask would show."""
    real = np.asarray(data)
    fill: Any = np.nan if jnp.issubdtype(real.dtype, jnp.inexact) else True
    array = aligned_empty(shape, real.dtype)
    for axis, length in enumerate(real.shape):
        array[(slice(None),) * axis + (slice(length, None),)] = (
            np.iinfo(real.dtype).max if real.dtype.kind in "iu" else fill
        )
    array[tuple(map(slice, real.shape))] = real
    return array
