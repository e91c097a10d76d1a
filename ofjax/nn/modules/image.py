"""Modules on tensor buffers of images, each `(height, width, channels)`. See `nn.image`."""

from collections.abc import Sequence
from typing import Any

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.size import new_shape
from ofjax.nn.modules.module import Module
from ofjax.readers import images
from ofjax.readers.buffers import TensorBuffer, require_buffer, tensor_buffer
from ofjax.readers.images import flipped

_OLD_INTERPOLATIONS = {"Linear": "bilinear", "NN": "nearest_neighbor", "Cubic": "bicubic"}


class ImageResize(Module):
    """Gives the resized images, and the factors and the new sizes of their widths and heights.

    With a `target_size` of `(width, height)`, the images are a tensor and the sizes None. With
    `keep_aspect_ratio` they stay a buffer, and `resize_side` becomes `target_size`, unless the
    longer side would then exceed `max_size`, or the shorter fall below `min_size`. The arguments
    from `color_space` on are older names.

    >>> buffer = flow.tensor_to_tensor_buffer(flow.ones(1, 4, 6, 3, dtype=flow.uint8), 3)
    >>> resized, scale, size = nn.image.Resize(2, keep_aspect_ratio=True)(buffer)
    >>> resized.numpy()[0].shape, scale.tolist(), size.tolist()
    ((2, 3, 3), [[0.5, 0.5]], [[3, 2]])
    """

    def __init__(
        self,
        target_size: int | Sequence[int] | None = None,
        min_size: int | None = None,
        max_size: int | None = None,
        keep_aspect_ratio: bool = False,
        resize_side: str = "shorter",
        channels: int = 3,
        dtype: dtypes.DType | None = None,
        interpolation_type: str = "auto",
        name: str | None = None,
        color_space: str | None = None,
        interp_type: str | None = None,
        resize_shorter: int = 0,
        resize_x: int = 0,
        resize_y: int = 0,
    ) -> None:
        super().__init__()
        if color_space is not None:
            channels = images.CHANNELS[images.require_color_space(color_space.upper())]
        if interp_type is not None:
            interpolation_type = _OLD_INTERPOLATIONS.get(interp_type, interp_type)
        if resize_x > 0 and resize_y > 0:
            target_size, keep_aspect_ratio = (resize_x, resize_y), False
        if resize_shorter > 0:
            target_size, keep_aspect_ratio, resize_side = resize_shorter, True, "shorter"
        if interpolation_type not in (kinds := ["auto", *images.INTERPOLATIONS]):
            raise ValueError(f"interpolation_type is one of {kinds}, not {interpolation_type!r}")
        if resize_side not in ("shorter", "longer"):
            raise ValueError(f"resize_side is 'shorter' or 'longer', not {resize_side!r}")
        size = () if target_size is None else new_shape((target_size,))
        if len(size) != (1 if keep_aspect_ratio else 2) or min(size) < 1:
            raise ValueError(
                "target_size is a positive (width, height), or with keep_aspect_ratio one side, "
                f"but got {target_size}"
            )
        self.target_size, self.min_size, self.max_size = size, min_size, max_size
        self.keep_aspect_ratio, self.resize_longer = keep_aspect_ratio, resize_side == "longer"
        self.channels, self.dtype, self.interpolation_type = channels, dtype, interpolation_type

    def forward(self, input: TensorBuffer) -> tuple[Any, Tensor, Tensor | None]:
        input, kind = require_buffer(input, tensor_buffer), self.interpolation_type
        if self.keep_aspect_ratio:
            limit = self.min_size if self.resize_longer else self.max_size
            rule = *self.target_size, self.resize_longer, limit, kind
            resized = input._map(images.resized_in_ratio, *rule, is_kept=True)
        else:
            resized = input._map(images.resized, self.target_size, kind, is_kept=True)
        result = resized._map(getattr, "image")
        scale = resized._map(getattr, "scale")._tensor((2,), dtypes.float32)
        if self.keep_aspect_ratio:
            result = result._map(images.saturated, self.dtype.numpy) if self.dtype else result
            return result, scale, resized._map(getattr, "size")._tensor((2,), dtypes.int32)
        dtype, shape = self.dtype or dtypes.uint8, (*self.target_size[::-1], self.channels)
        return result._map(images.saturated, dtype.numpy)._tensor(shape, dtype), scale, None


class ImageDecode(Module):
    """From a buffer of image files to one of images, turned as their EXIF says."""

    def __init__(self, dtype: dtypes.DType = dtypes.uint8, color_space: str = "BGR") -> None:
        super().__init__()
        self.dtype, self.color_space = dtype, images.require_color_space(color_space)

    def forward(self, input: TensorBuffer) -> TensorBuffer:
        files = require_buffer(input, tensor_buffer)
        return files._map(images.decoded, self.color_space, self.dtype.numpy)


class ImageFlip(Module):
    """Flips each image by its code: 0 not at all, 1 left to right, 2 top to bottom, and 3 both."""

    def forward(self, images: TensorBuffer, flip_code: Tensor) -> TensorBuffer:
        return require_buffer(images, tensor_buffer)._map_with(flipped, flip_code)


class ImageNormalize(Module):
    """`(image - mean) / std` for floating-point images, with numbers for each channel."""

    def __init__(self, std: Sequence[float], mean: Sequence[float]) -> None:
        super().__init__()
        self.std, self.mean = tuple(std), tuple(mean)

    def forward(self, input: TensorBuffer) -> TensorBuffer:
        return require_buffer(input, tensor_buffer)._map(images.normalized, self.mean, self.std)


class ImageBatchAlign(Module):
    """A tensor of `(batch, *shape)`, with each image in the top left corner of zeros.

    The height and the width in `shape` must be multiples of `alignment`.
    """

    def __init__(self, shape: Sequence[int], dtype: dtypes.DType, alignment: int) -> None:
        super().__init__()
        self.shape, self.dtype, self.alignment = new_shape((shape,)), dtype, alignment
        if len(self.shape) != 3 or alignment < 1 or any(n % alignment for n in self.shape[:2]):
            raise ValueError(
                f"shape is (height, width, channels), with sides that are multiples of the "
                f"alignment {alignment}, but got {self.shape}"
            )

    def forward(self, input: TensorBuffer) -> Tensor:
        frames = require_buffer(input, tensor_buffer)._map(images.framed, self.shape)
        return frames._tensor(self.shape, self.dtype)
