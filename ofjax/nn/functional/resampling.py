"""Resizing, and sampling on a grid."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ofjax._tensor import Tensor
from ofjax.core.dispatch.dispatcher import dispatch
from ofjax.core.size import integers
from ofjax.core.tensor.base import require_tensors
from ofjax.nn.functional.pooling import adaptive_avg_pool
from ofjax.nn.functional.spatial import PerAxis, per_axis
from ofjax_ops import resampling as ops

ScaleFactor = float | Sequence[float]

# Each interpolating mode's kernel, and the number of spatial axes that it is for.
_MODES = {
    "linear": ("linear", 1),
    "bilinear": ("linear", 2),
    "trilinear": ("linear", 3),
    "bicubic": ("cubic", 2),
    "lanczos": ("lanczos", 2),
}
_MODES_OF_ANY_RANK = ("nearest", "nearest-exact", "area")
_GRID_KERNELS = {"nearest": "nearest", "bilinear": "linear", "bicubic": "cubic"}
_GRID_PADDINGS = ("zeros", "border", "reflection")


def _sizes_and_scales(
    lengths: tuple[int, ...],
    size: PerAxis | None,
    scale_factor: ScaleFactor | None,
    recompute: bool,
) -> tuple[tuple[int, ...], tuple[float, ...]]:
    if size is not None and scale_factor is None and not recompute:
        sizes = per_axis(size, len(lengths), "size")
    elif size is None and scale_factor is not None:
        given = (
            scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * len(lengths)
        )
        sizes = tuple(math.floor(length * scale) for length, scale in zip(lengths, given))
        if len(given) != len(lengths) or min(sizes) < 1:
            raise RuntimeError(f"interpolate cannot scale the sizes {lengths} by {scale_factor}")
        if not recompute:
            return sizes, tuple(map(float, given))
    else:
        raise ValueError(
            "interpolate needs either size, or scale_factor and perhaps recompute_scale_factor, "
            f"but got size={size} and scale_factor={scale_factor}"
        )
    return sizes, tuple(new / old for new, old in zip(sizes, lengths))


class Resizing(NamedTuple):
    """What the arguments of `interpolate` come to."""

    sizes: tuple[int, ...]
    scales: tuple[float, ...]
    mode: str
    align_corners: bool
    antialias: bool

    @classmethod
    def checked(
        cls,
        input: Tensor,
        size: PerAxis | None,
        scale_factor: ScaleFactor | None,
        mode: str,
        align_corners: bool | None,
        recompute: bool | None,
        antialias: bool,
    ) -> "Resizing":
        """Read the arguments, and refuse those that do not fit the input."""
        require_tensors(input)
        lengths = input._shape[2:]
        if mode not in (*_MODES_OF_ANY_RANK, *_MODES):
            raise ValueError(f"interpolate: {mode!r} is none of {[*_MODES_OF_ANY_RANK, *_MODES]}")
        if len(lengths) not in (_MODES[mode][1:] if mode in _MODES else (1, 2, 3)) or 0 in lengths:
            raise RuntimeError(f"interpolate: mode {mode!r} cannot resize shape {input._shape}")
        if align_corners and mode not in _MODES:
            raise ValueError(f"interpolate: align_corners does not apply to mode {mode!r}")
        if mode not in ("bilinear", "bicubic") and bool(antialias) != (mode == "lanczos"):
            raise ValueError(f"interpolate: mode {mode!r} cannot have antialias={antialias}")
        sizes, scales = _sizes_and_scales(lengths, size, scale_factor, bool(recompute))
        return cls(sizes, scales, mode, bool(align_corners), bool(antialias))

    def applied_to(self, input: Tensor) -> Tensor:
        """The resized input."""
        sizes, scales, mode = self.sizes, self.scales, self.mode
        lengths = input._shape[2:]
        if sizes == lengths and set(scales) == {1}:
            return input.clone()
        if mode == "area":
            return adaptive_avg_pool(len(lengths), input, sizes)
        if mode in _MODES:
            op = ops.resize_filtered if self.antialias else ops.resize
            kernel, corners = _MODES[mode][0], self.align_corners
            return dispatch(op, input, *scales, shape=sizes, kernel=kernel, align_corners=corners)
        triples = zip(lengths, scales, sizes)
        whole = tuple(int(by) * (by == int(by) and n * by == size) for n, by, size in triples)
        offset = 0.5 if mode == "nearest-exact" else 0
        return dispatch(ops.resize_nearest, input, *scales, shape=sizes, whole=whole, offset=offset)


def interpolate(
    input: Tensor,
    size: PerAxis | None = None,
    scale_factor: ScaleFactor | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the one to three spatial dimensions of `(batch, channels, *space)`.

    The modes are "nearest", "area", and by rank "linear", "bilinear" or "bicubic", and "trilinear".
    With `align_corners`, the centres of the corner elements stay put, and not their outer edges.
    `recompute_scale_factor` samples by the ratio of the sizes, and not by `scale_factor` itself.
    "nearest-exact" measures from the centres of the elements. `antialias` filters images as Pillow
    does, in the modes "bilinear", "bicubic" and "lanczos".

    >>> F.interpolate(flow.tensor([[[0.0, 4.0]]]), scale_factor=2, mode="linear").tolist()
    [[[0.0, 1.0, 3.0, 4.0]]]
    """
    options = mode, align_corners, recompute_scale_factor, antialias
    resizing = Resizing.checked(input, size, scale_factor, *options)
    # As in OneFlow, a line or an image of the same size is copied even if the scale is not quite 1.
    is_same = resizing.sizes == input._shape[2:]
    return input.clone() if is_same and input.ndim < 5 else resizing.applied_to(input)


def upsample(
    input: Tensor,
    size: PerAxis | None = None,
    scale_factor: ScaleFactor | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """`interpolate`, under its older name.

    >>> F.upsample(flow.tensor([[[1, 2]]]), size=4).tolist()
    [[[1, 1, 2, 2]]]
    """
    return interpolate(input, size, scale_factor, mode, align_corners)


def interpolate_like(
    input: Tensor, like: Tensor, mode: str = "nearest", align_corners: bool | None = None
) -> Tensor:
    """`interpolate` to the spatial size of `like`."""
    require_tensors(input, like)
    if like.ndim != input.ndim:
        raise RuntimeError(
            f"interpolate_like: input {input._shape} and like {like._shape} differ in rank"
        )
    return interpolate(input, like._shape[2:], None, mode, align_corners)


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool = False) -> Tensor:
    """The grid with which `grid_sample` applies affine maps, to give a result of shape `size`.

    `theta` is `(batch, 2, 3)` for images, and `(batch, 3, 4)` for volumes.

    >>> F.affine_grid(flow.eye(2, 3)[None], (1, 1, 1, 2)).tolist()
    [[[[-0.5, 0.0], [0.5, 0.0]]]]
    """
    require_tensors(theta)
    shape = integers((size,))
    rank = len(shape) - 2
    if rank not in (2, 3) or theta._shape != (shape[0], rank, rank + 1) or min(shape[1:]) < 1:
        raise RuntimeError(
            f"affine_grid: theta {theta._shape} does not fit size {shape}. It must be "
            "(batch, 2, 3) for four positive sizes, or (batch, 3, 4) for five."
        )
    return dispatch(ops.affine_grid, theta, sizes=shape[2:], align_corners=bool(align_corners))


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
) -> Tensor:
    """Read images or volumes at the points of `grid`, which is `(batch, *space, coordinates)`.

    The coordinates are x, y and perhaps z, each from -1 to 1. The mode is "bilinear", "nearest",
    or for images "bicubic". Beyond the edges lie "zeros", the "border", or a "reflection".

    >>> F.grid_sample(flow.tensor([[[[2.0, 4.0]]]]), flow.zeros(1, 1, 1, 2)).item()
    3.0
    """
    return sample_grid(input, grid, mode, padding_mode, align_corners, ties_to_even=False)


def sample_grid(
    input: Tensor,
    grid: Tensor,
    mode: str,
    padding_mode: str,
    align_corners: bool | None,
    *,
    ties_to_even: bool,
) -> Tensor:
    """`grid_sample`, whose nearest element at a tie is the even one, or that away from zero."""
    require_tensors(input, grid)
    if mode not in _GRID_KERNELS or padding_mode not in _GRID_PADDINGS:
        raise ValueError(
            f"grid_sample: mode {mode!r} must be one of {list(_GRID_KERNELS)}, and padding_mode "
            f"{padding_mode!r} one of {list(_GRID_PADDINGS)}"
        )
    rank = input.ndim - 2
    is_supported = rank == 2 or (rank == 3 and mode != "bicubic")
    fits = grid.ndim == input.ndim and grid._shape[-1:] == (rank,) and len(grid) == len(input)
    if not is_supported or not fits or 0 in input._shape[2:]:
        raise RuntimeError(
            f"grid_sample cannot read input {input._shape} at grid {grid._shape} in mode {mode!r}"
        )
    kernel = "nearest_even" if ties_to_even and mode == "nearest" else _GRID_KERNELS[mode]
    corners = bool(align_corners)
    return dispatch(
        ops.grid_sample, input, grid, kernel=kernel, padding=padding_mode, align_corners=corners
    )
