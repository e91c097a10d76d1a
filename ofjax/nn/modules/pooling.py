"""Pooling layers."""

from collections.abc import Sequence
from typing import Any, ClassVar

from ofjax._tensor import Tensor
from ofjax.nn.functional.pooling import (
    OutputSize,
    adaptive_avg_pool,
    adaptive_max_pool,
    avg_pool,
    lp_pool,
    max_pool,
    max_unpool,
)
from ofjax.nn.functional.spatial import PerAxis, per_axis
from ofjax.nn.modules.layer import Layer


class _Pool(Layer):
    _rank: ClassVar[int]

    def __init__(
        self, kernel_size: PerAxis, stride: PerAxis | None, padding: PerAxis, ceil_mode: bool
    ) -> None:
        super().__init__()
        self.kernel_size = per_axis(kernel_size, self._rank, "kernel_size")
        self.stride = per_axis(kernel_size if stride is None else stride, self._rank, "stride")
        self.padding = per_axis(padding, self._rank, "padding", minimum=0)
        self.ceil_mode = ceil_mode


class _MaxPool(_Pool):
    _shown: ClassVar[tuple[str, ...]] = ("kernel_size", "stride", "padding", "dilation")

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.dilation = per_axis(dilation, self._rank, "dilation")
        self.return_indices = return_indices

    def forward(self, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return max_pool(self._rank, input, *window, self.return_indices, self.ceil_mode)


class _AvgPool(_Pool):
    _shown = ("kernel_size", "stride", "padding", "ceil_mode")

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return avg_pool(self._rank, input, *window, self.count_include_pad, self.divisor_override)


class _AdaptiveAvgPool(Layer):
    _rank: ClassVar[int]

    def __init__(self, output_size: OutputSize, data_format: str | None = None) -> None:
        super().__init__()
        self.output_size, self.data_format = output_size, data_format or "channels_first"

    def forward(self, input: Tensor) -> Tensor:
        return adaptive_avg_pool(self._rank, input, self.output_size, self.data_format)


class _AdaptiveMaxPool(Layer):
    _rank: ClassVar[int]
    _shown = ("output_size",)

    def __init__(
        self, output_size: OutputSize, return_indices: bool = False, data_format: str | None = None
    ) -> None:
        super().__init__()
        self.output_size, self.return_indices = output_size, return_indices
        self.data_format = data_format or "channels_first"

    def forward(self, input: Tensor) -> Any:
        options = self.output_size, self.return_indices, self.data_format
        return adaptive_max_pool(self._rank, input, *options)


class _LPPool(_Pool):
    _shown = ("norm_type", "kernel_size", "stride", "ceil_mode")

    def __init__(
        self,
        norm_type: float,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, 0, ceil_mode)
        self.norm_type = norm_type

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.ceil_mode
        return lp_pool(self._rank, input, self.norm_type, *window)


class _MaxUnpool(_Pool):
    def __init__(
        self, kernel_size: PerAxis, stride: PerAxis | None = None, padding: PerAxis = 0
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode=False)

    def forward(
        self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None
    ) -> Tensor:
        window = self.kernel_size, self.stride, self.padding
        return max_unpool(self._rank, input, indices, *window, output_size)


class MaxPool1d(_MaxPool):
    """The maximum of each window; see `functional.max_pool1d`."""

    _rank = 1
    _shown = ("kernel_size", "stride", "padding")


class MaxPool2d(_MaxPool):
    """The maximum of each window; see `functional.max_pool2d`."""

    _rank = 2


class MaxPool3d(_MaxPool):
    """The maximum of each window; see `functional.max_pool3d`."""

    _rank = 3


class AvgPool1d(_AvgPool):
    """The mean of each window; see `functional.avg_pool1d`."""

    _rank = 1


class AvgPool2d(_AvgPool):
    """The mean of each window; see `functional.avg_pool2d`."""

    _rank = 2


class AvgPool3d(_AvgPool):
    """The mean of each window; see `functional.avg_pool3d`."""

    _rank = 3


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """Means that give a fixed size; see `functional.adaptive_avg_pool1d`."""

    _rank = 1


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """Means that give a fixed size; see `functional.adaptive_avg_pool2d`."""

    _rank = 2


class AdaptiveAvgPool3d(_AdaptiveAvgPool):
    """Means that give a fixed size; see `functional.adaptive_avg_pool3d`."""

    _rank = 3


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """Maxima that give a fixed size; see `functional.adaptive_max_pool1d`."""

    _rank = 1


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """Maxima that give a fixed size; see `functional.adaptive_max_pool2d`."""

    _rank = 2


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """Maxima that give a fixed size; see `functional.adaptive_max_pool3d`."""

    _rank = 3


class LPPool1d(_LPPool):
    """The p-norm of each window; see `functional.lp_pool1d`."""

    _rank = 1


class LPPool2d(_LPPool):
    """The p-norm of each window; see `functional.lp_pool2d`."""

    _rank = 2


class LPPool3d(_LPPool):
    """The p-norm of each window; see `functional.lp_pool3d`."""

    _rank = 3


class MaxUnpool1d(_MaxUnpool):
    """Puts pooled maxima back in their places; see `functional.max_unpool1d`."""

    _rank = 1


class MaxUnpool2d(_MaxUnpool):
    """Puts pooled maxima back in their places; see `functional.max_unpool2d`."""

    _rank = 2


class MaxUnpool3d(_MaxUnpool):
    """Puts pooled maxima back in their places; see `functional.max_unpool3d`."""

    _rank = 3
