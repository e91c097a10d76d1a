"""Layers that move blocks of an image between its spatial dimensions and its channels."""

from typing import ClassVar

from ofjax._tensor import Tensor
from ofjax.nn import functional as F
from ofjax.nn.functional.spatial import PerAxis, per_axis
from ofjax.nn.modules.layer import Layer


class _Sliding(Layer):
    _shown: ClassVar[tuple[str, ...]] = ("kernel_size", "dilation", "padding", "stride")

    def __init__(
        self, kernel_size: PerAxis, dilation: PerAxis = 1, padding: PerAxis = 0, stride: PerAxis = 1
    ) -> None:
        super().__init__()
        self.kernel_size, self.dilation = kernel_size, dilation
        self.padding, self.stride = padding, stride


class Unfold(_Sliding):
    """Turns sliding blocks into columns; see `functional.unfold`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)


class Fold(_Sliding):
    """Adds columns into sliding blocks; see `functional.fold`."""

    _shown = ("output_size", *_Sliding._shown)

    def __init__(
        self,
        output_size: PerAxis,
        kernel_size: PerAxis,
        dilation: PerAxis = 1,
        padding: PerAxis = 0,
        stride: PerAxis = 1,
    ) -> None:
        super().__init__(kernel_size, dilation, padding, stride)
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.dilation, self.padding, self.stride
        return F.fold(input, self.output_size, *window)


class PixelShuffle(Layer):
    """Trades channels for resolution, by one factor or by one each for the height and the width.

    >>> nn.PixelShuffle(h_upscale_factor=2, w_upscale_factor=3)(flow.ones(1, 6, 4, 4)).shape
    oneflow.Size([1, 1, 8, 12])
    """

    _shown = ("w_upscale_factor", "h_upscale_factor")

    def __init__(
        self,
        upscale_factor: int | None = None,
        h_upscale_factor: int | None = None,
        w_upscale_factor: int | None = None,
    ) -> None:
        super().__init__()
        factors = upscale_factor, h_upscale_factor, w_upscale_factor
        given = [factor for factor in factors if factor is not None]
        if len(given) != (2 if upscale_factor is None else 1):
            raise ValueError(
                "PixelShuffle needs either upscale_factor, or both h_upscale_factor and "
                f"w_upscale_factor, but got {factors}"
            )
        self.upscale_factor = upscale_factor
        self.h_upscale_factor, self.w_upscale_factor = per_axis(given, 2, "upscale_factor")

    def forward(self, input: Tensor) -> Tensor:
        return F.pixel_shuffle(input, (self.h_upscale_factor, self.w_upscale_factor))


class PixelUnshuffle(Layer):
    """The inverse of `PixelShuffle`."""

    _shown = ("downscale_factor",)

    def __init__(self, downscale_factor: PerAxis) -> None:
        super().__init__()
        self.downscale_factor = downscale_factor

    def forward(self, input: Tensor) -> Tensor:
        return F.pixel_unshuffle(input, self.downscale_factor)
