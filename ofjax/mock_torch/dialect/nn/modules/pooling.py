"""Pooling layers that keep their sizes as given, since programs compute with those attributes.

They are checked at the call. A model may hold a layer that it never uses, with a size of 0.
"""

from typing import Any

from ofjax import nn
from ofjax.nn.functional.spatial import PerAxis
from ofjax.nn.modules import pooling


def _keep(pool: Any, kernel_size: PerAxis, stride: PerAxis | None, padding: PerAxis) -> None:
    pool.kernel_size, pool.padding = kernel_size, padding
    pool.stride = kernel_size if stride is None else stride


class _MaxPoolNd(pooling._MaxPool):
    dilation: Any

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(1, return_indices=return_indices, ceil_mode=ceil_mode)
        _keep(self, kernel_size, stride, padding)
        self.dilation = dilation


class _AvgPoolNd(pooling._AvgPool):
    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(1, 1, 0, ceil_mode, count_include_pad, divisor_override)
        _keep(self, kernel_size, stride, padding)


class _LPPoolNd(pooling._LPPool):
    kernel_size: Any
    stride: Any

    def __init__(
        self,
        norm_type: float,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(norm_type, kernel_size, stride, ceil_mode)
        self.kernel_size, self.stride = kernel_size, stride


class MaxPool1d(_MaxPoolNd, nn.MaxPool1d):
    """The maximum of each window of `([batch,] channels, length)`."""


class MaxPool2d(_MaxPoolNd, nn.MaxPool2d):
    """The maximum of each window of `([batch,] channels, height, width)`."""


class MaxPool3d(_MaxPoolNd, nn.MaxPool3d):
    """The maximum of each window of `([batch,] channels, depth, height, width)`."""


class AvgPool2d(_AvgPoolNd, nn.AvgPool2d):
    """The mean of each window of `([batch,] channels, height, width)`."""


class AvgPool3d(_AvgPoolNd, nn.AvgPool3d):
    """The mean of each window of `([batch,] channels, depth, height, width)`."""


class LPPool1d(_LPPoolNd, nn.LPPool1d):
    """The p-norm of each window of `([batch,] channels, length)`."""


class LPPool2d(_LPPoolNd, nn.LPPool2d):
    """The p-norm of each window of `([batch,] channels, height, width)`."""


class LPPool3d(_LPPoolNd, nn.LPPool3d):
    """The p-norm of each window of `([batch,] channels, depth, height, width)`."""
