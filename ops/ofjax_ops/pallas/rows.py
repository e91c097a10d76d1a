"""How a kernel holds whole rows in registers, so that it reads each element once."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.experimental.pallas import mosaic_gpu as plgpu

from ofjax_ops.pallas.machines import Machine, Ref, padded

_LANES, _WARPS, _BYTES_PER_LOAD = 32, 4, 16


class Rows:
    """A block of rows of one width. Each warp takes a narrow row, and all four share a wide one.

    Attributes:
        shape: The block's. Its width is padded, so that every thread has as many elements.
    """

    def __init__(
        self, machine: Machine, width: int, dtype: Any, widest_for_a_warp: int, alignment: int = 8
    ) -> None:
        vector = min(alignment, _BYTES_PER_LOAD // dtype.itemsize)
        self._machine, self._width = machine, width
        count = _WARPS if width <= widest_for_a_warp else 1
        threads = _LANES * _WARPS // count
        self.shape = count, width + -width % threads
        while self.shape[1] % (threads * vector):
            vector //= 2
        of_a_warp = _LANES * vector
        outer = [(count, of_a_warp)] if count > 1 else [(1, _WARPS * of_a_warp), (of_a_warp,)]
        self._layout = plgpu.Layout.TILED(
            plgpu.Tiling((*outer, (vector,))), warp_dims=(-3,), lane_dims=(-2,), vector_dim=-1
        )

    def padded(self, x: Array) -> Array:
        """A matrix in whole blocks, or a vector as wide as one."""
        return padded(x, *self.shape[-x.ndim :])

    def load(self, ref: Ref) -> Array:
        """A block, as float32."""
        return self._machine.load(ref, self._layout).astype(jnp.float32)

    def load_row(self, ref: Ref) -> Array:
        """A vector, in every row of a block."""
        return self._load_vector(ref, 1, jnp.float32)

    def load_column(self, ref: Ref) -> Array:
        """A vector, in every column of a block."""
        return self._load_vector(ref, 0, ref.dtype)

    def _load_vector(self, ref: Ref, axis: int, dtype: Any) -> Array:
        vector = self._machine.load(ref, self._layout.reduce(1 - axis)).astype(dtype)
        return self._machine.repeated(vector, self.shape, axis, self._layout)

    def across(self, per_row: Array) -> Array:
        """A block with one value throughout each row."""
        return self._machine.repeated(per_row, self.shape, 0, self._layout)

    def zeros(self) -> Array:
        """A block of float32 zeros."""
        return self._machine.full(self.shape, 0, self._layout)

    def indices(self, axis: int) -> Array:
        """Each element's row, or its column."""
        return self._machine.iota(self.shape, axis, self._layout)

    def without_padding(self, x: Array, fill: float) -> Array:
        """The block with `fill` beyond the true width."""
        is_padded = self.shape[1] > self._width
        return jnp.where(self.indices(1) < self._width, x, fill) if is_padded else x
