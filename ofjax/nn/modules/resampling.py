"""Resampling layers. Each holds the arguments of a function in `functional`."""

from collections.abc import Sequence

from ofjax._tensor import Tensor
from ofjax.nn import functional as F
from ofjax.nn.functional.resampling import ScaleFactor
from ofjax.nn.functional.spatial import PerAxis
from ofjax.nn.modules.layer import Layer


class Upsample(Layer):
    """Resizes the spatial dimensions; see `functional.interpolate`."""

    recompute_scale_factor: bool | None = None  # For layers that earlier versions pickled.

    def __init__(
        self,
        size: PerAxis | None = None,
        scale_factor: ScaleFactor | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor = size, scale_factor
        self.mode, self.align_corners = mode, align_corners
        self.recompute_scale_factor = recompute_scale_factor

    def forward(self, input: Tensor) -> Tensor:
        options = self.mode, self.align_corners, self.recompute_scale_factor
        return F.interpolate(input, self.size, self.scale_factor, *options)

    def extra_repr(self) -> str:
        name = "size" if self.scale_factor is None else "scale_factor"
        return f"{name}={getattr(self, name)}, mode={self.mode}"


class Interpolate(Upsample):
    """`Upsample`, under the name of its function."""


class UpsamplingNearest2d(Upsample):
    """`Upsample` in the mode "nearest"."""

    def __init__(
        self, size: PerAxis | None = None, scale_factor: ScaleFactor | None = None
    ) -> None:
        super().__init__(size, scale_factor, "nearest")


class UpsamplingBilinear2d(Upsample):
    """`Upsample` in the mode "bilinear", with aligned corners."""

    def __init__(
        self, size: PerAxis | None = None, scale_factor: ScaleFactor | None = None
    ) -> None:
        super().__init__(size, scale_factor, "bilinear", align_corners=True)


class AffineGrid(Layer):
    """Turns affine maps into sampling grids; see `functional.affine_grid`."""

    _shown = ("size", "align_corners")

    def __init__(self, size: Sequence[int], align_corners: bool = False) -> None:
        super().__init__()
        self.size, self.align_corners = size, align_corners

    def forward(self, theta: Tensor) -> Tensor:
        return F.affine_grid(theta, self.size, self.align_corners)


class GridSample(Layer):
    """Reads its input at the points of a grid; see `functional.grid_sample`."""

    _shown = ("mode", "padding_mode", "align_corners")

    def __init__(
        self, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool = False
    ) -> None:
        super().__init__()
        self.mode, self.padding_mode, self.align_corners = mode, padding_mode, align_corners

    def forward(self, input: Tensor, grid: Tensor) -> Tensor:
        return F.grid_sample(input, grid, self.mode, self.padding_mode, self.align_corners)
