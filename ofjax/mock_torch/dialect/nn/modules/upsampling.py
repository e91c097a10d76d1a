"""Layers that resize by PyTorch's `interpolate`."""

from ofjax import nn
from ofjax._tensor import Tensor
from ofjax.mock_torch.dialect.nn import functional


class Upsample(nn.Upsample):
    """Resizes the spatial dimensions."""

    def forward(self, input: Tensor) -> Tensor:
        options = self.mode, self.align_corners, self.recompute_scale_factor
        return functional.interpolate(input, self.size, self.scale_factor, *options)


class UpsamplingNearest2d(Upsample, nn.UpsamplingNearest2d):
    """`Upsample` in the mode "nearest"."""


class UpsamplingBilinear2d(Upsample, nn.UpsamplingBilinear2d):
    """`Upsample` in the mode "bilinear", with aligned corners."""
