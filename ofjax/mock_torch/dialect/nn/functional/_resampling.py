"""Resampling, with PyTorch's treatment of ties, unchanged sizes and bytes."""

from ofjax._tensor import Tensor
from ofjax.core.dtype import uint8
from ofjax.nn.functional.resampling import Resizing, ScaleFactor, sample_grid
from ofjax.nn.functional.spatial import PerAxis


def _keeping(resizing: Resizing, axis: int, length: int) -> Resizing:
    """The resizing, with one spatial axis left as it is."""
    sizes, scales = list(resizing.sizes), list(resizing.scales)
    sizes[axis], scales[axis] = length, 1.0
    return resizing._replace(sizes=tuple(sizes), scales=tuple(scales))


def _as_bytes(image: Tensor) -> Tensor:
    return (image + 0.5).clamp(0, 255).to(uint8)


def interpolate(
    input: Tensor,
    size: PerAxis | None = None,
    scale_factor: ScaleFactor | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the spatial dimensions. An image of bytes stays one."""
    options = mode, align_corners, recompute_scale_factor, antialias
    resizing = Resizing.checked(input, size, scale_factor, *options)
    # Only these of PyTorch's kernels ignore the scale along an axis whose size stays.
    if antialias or mode.endswith("linear") or (mode == "nearest" and input.ndim == 4):
        for axis, length in enumerate(input._shape[2:]):
            if resizing.sizes[axis] == length:
                resizing = _keeping(resizing, axis, length)
    if input.requires_grad and resizing.sizes == input._shape[2:] and set(resizing.scales) != {1}:
        # PyTorch resamples, but passes the gradient back as if it had copied.
        return resizing.applied_to(input.detach()) + (input - input.detach())
    if input.dtype is not uint8 or mode not in ("bilinear", "bicubic", "lanczos"):
        return resizing.applied_to(input)
    # The width goes first, and each pass is rounded.
    rows = _as_bytes(_keeping(resizing, 0, input._shape[2]).applied_to(input))
    return _as_bytes(_keeping(resizing, 1, rows._shape[3]).applied_to(rows))


def upsample(
    input: Tensor,
    size: PerAxis | None = None,
    scale_factor: ScaleFactor | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """`interpolate`, under its older name."""
    return interpolate(input, size, scale_factor, mode, align_corners)


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Read the input at the points of a grid. Of two nearest elements, the even one is taken."""
    return sample_grid(input, grid, mode, padding_mode, align_corners, ties_to_even=True)
