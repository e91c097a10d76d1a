"""Convolution layers."""

import functools
from collections.abc import Sequence
from typing import ClassVar

from ofjax._tensor import Tensor
from ofjax.core.device import DeviceLike
from ofjax.core.dtype import DType
from ofjax.nn import functional as F
from ofjax.nn.functional.convolution import conv, conv_transpose, windows_for
from ofjax.nn.functional.spatial import PerAxis, per_axis
from ofjax.nn.modules.layer import Layer, reset_by_fan_in

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Layer):
    _rank: ClassVar[int]
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis | str = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"in_channels={in_channels} and out_channels={out_channels} must both divide into "
                f"{groups} groups"
            )
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"padding_mode must be one of {_PADDING_MODES}, not {padding_mode!r}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = per_axis(kernel_size, self._rank, "kernel_size")
        windows = windows_for(self.kernel_size, stride, padding, dilation)
        self.stride = tuple(window.stride for window in windows)
        self.dilation = tuple(window.dilation for window in windows)
        self.padding = padding if isinstance(padding, str) else tuple(w.low for w in windows)
        self.padding_mode, self.output_padding = padding_mode, (0,) * self._rank
        self._add_parameter("weight", self._weight_shape(), device, dtype)
        self._add_parameter("bias", out_channels, device, dtype, present=bias)
        self.reset_parameters()

    def _weight_shape(self) -> tuple[int, ...]:
        return self.out_channels, self.in_channels // self.groups, *self.kernel_size

    def reset_parameters(self) -> None:
        """Draw the weight and the bias anew."""
        reset_by_fan_in(self.weight, self.bias)

    @functools.cached_property
    def _reversed_padding_repeated_twice(self) -> Sequence[int]:
        """The padding as `functional.pad` takes it. Libraries read it, and assign to it."""
        windows = windows_for(self.kernel_size, self.stride, self.padding, self.dilation)
        return [width for window in windows[::-1] for width in (window.low, window.high)]

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding: PerAxis | str = self.padding
        if self.padding_mode != "zeros":
            input, padding = (
                F.pad(input, self._reversed_padding_repeated_twice, self.padding_mode),
                0,
            )
        return conv(
            self._rank, input, weight, bias, self.stride, padding, self.dilation, self.groups
        )

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        defaults = {
            "kernel_size": None,
            "stride": None,
            "padding": (0,) * self._rank,
            "output_padding": (0,) * self._rank,
            "dilation": (1,) * self._rank,
            "groups": 1,
            "padding_mode": "zeros",
        }
        shown = [f"{k}={getattr(self, k)}" for k, v in defaults.items() if getattr(self, k) != v]
        shown += ["bias=False"] * (self.bias is None)
        return ", ".join([str(self.in_channels), str(self.out_channels), *shown])


class Conv1d(_ConvNd):
    """`Conv2d` for an input of `(batch, in_channels, length)`."""

    _rank = 1


class Conv2d(_ConvNd):
    """Trained filters over `(batch, in_channels, height, width)`; see `functional.conv2d`.

    `padding_mode` is "zeros", or one of the other modes of `functional.pad`.

    >>> nn.Conv2d(3, 8, 3, padding=1)(flow.ones(2, 3, 5, 5)).shape
    oneflow.Size([2, 8, 5, 5])
    """

    _rank = 2


class Conv3d(_ConvNd):
    """`Conv2d` for an input of `(batch, in_channels, depth, height, width)`."""

    _rank = 3


class _ConvTransposeNd(_ConvNd):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        output_padding: PerAxis = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: PerAxis = 1,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        if padding_mode != "zeros":
            raise ValueError(f"a transposed convolution pads with 'zeros', not {padding_mode!r}")
        geometry = kernel_size, stride, per_axis(padding, self._rank, "padding", 0), dilation
        super().__init__(in_channels, out_channels, *geometry, groups, bias, "zeros", device, dtype)
        self.output_padding = per_axis(output_padding, self._rank, "output_padding", minimum=0)

    def _weight_shape(self) -> tuple[int, ...]:
        return self.in_channels, self.out_channels // self.groups, *self.kernel_size

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = self.output_padding if output_size is None else self._extra(input, output_size)
        options: tuple = self.stride, self.padding, extra, self.groups, self.dilation
        return conv_transpose(self._rank, input, self.weight, self.bias, *options)

    def _extra(self, input: Tensor, output_size: Sequence[int]) -> tuple[int, ...]:
        """The `output_padding` that gives a result of this size."""
        windows = windows_for(self.kernel_size, self.stride, self.padding, self.dilation)
        shortest = [w.source_length(n) for w, n in zip(windows, input.shape[-self._rank :])]
        extra = tuple(new - least for new, least in zip(output_size[-self._rank :], shortest))
        is_reachable = all(0 <= more < stride for more, stride in zip(extra, self.stride))
        if len(output_size) not in (self._rank, input.ndim) or not is_reachable:
            raise ValueError(
                f"output_size {tuple(output_size)} must be at least {tuple(shortest)}, and exceed "
                f"that by less than the stride {self.stride}"
            )
        return extra


class ConvTranspose1d(_ConvTransposeNd):
    """The transpose of a `Conv1d`; see `functional.conv_transpose1d`."""

    _rank = 1


class ConvTranspose2d(_ConvTransposeNd):
    """The transpose of a `Conv2d`; see `functional.conv_transpose2d`."""

    _rank = 2


class ConvTranspose3d(_ConvTransposeNd):
    """The transpose of a `Conv3d`; see `functional.conv_transpose3d`."""

    _rank = 3
