"""Modules that take one feature from each of a batch of records."""

from collections.abc import Sequence

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.size import new_shape
from ofjax.engine.xla import runtime
from ofjax.functions.conversion import to
from ofjax.nn.modules.module import Module
from ofjax.readers import images, ofrecord
from ofjax.readers.buffers import TensorBuffer, record, require_buffer, tensor_buffer
from ofjax.readers.shares import seed_for

_AREA, _ASPECT_RATIO = (0.08, 1.0), (0.75, 1.333333)


class OFRecordRawDecoder(Module):
    """The numbers of the feature `blob_name`, as a tensor of `(batch, *shape)`.

    A feature of another length is an error. With `truncate`, or its old name `auto_zero_padding`,
    it is cut or filled up with zeros, and with `dim1_varying_length` only filled up.
    """

    def __init__(
        self,
        blob_name: str,
        shape: Sequence[int],
        dtype: dtypes.DType,
        dim1_varying_length: bool = False,
        truncate: bool = False,
        auto_zero_padding: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.blob_name, self.shape, self.dtype = blob_name, new_shape((shape,)), dtype
        self.dim1_varying_length, self.truncate = dim1_varying_length, truncate or auto_zero_padding

    def forward(self, input: TensorBuffer) -> Tensor:
        lengths = self.truncate or self.dim1_varying_length, self.truncate
        records = require_buffer(input, record)
        numbers = records._map(ofrecord.numbers_of, self.blob_name, self.shape, *lengths)
        return numbers._tensor(self.shape, self.dtype)


class OFRecordBytesDecoder(Module):
    """The bytes of the feature `blob_name`, as a tensor buffer of uint8."""

    def __init__(self, blob_name: str, name: str | None = None) -> None:
        super().__init__()
        self.blob_name = blob_name

    def forward(self, input: TensorBuffer) -> TensorBuffer:
        return require_buffer(input, record)._map(ofrecord.bytes_of, self.blob_name)


class OFRecordImageDecoder(OFRecordBytesDecoder):
    """The image files in the feature `blob_name`, as uint8 of `(height, width, channels)`."""

    def __init__(self, blob_name: str, color_space: str = "BGR") -> None:
        super().__init__(blob_name)
        self.color_space = images.require_color_space(color_space)

    def forward(self, input: TensorBuffer) -> TensorBuffer:
        return super().forward(input)._map(images.decoded, self.color_space)


class _RandomCrop(Module):
    """Decoders with one seed crop images of one size alike, as for a picture and its mask."""

    def __init__(
        self, seed: int | None, area: Sequence[float], ratio: Sequence[float], attempts: int
    ) -> None:
        super().__init__()
        self.seed, self.bounds = seed, (tuple(area), tuple(ratio), attempts)
        for bounds in (area, ratio):
            if len(bounds) != 2 or not 0 < bounds[0] <= bounds[1]:
                raise ValueError(f"a random crop needs two positive bounds in order, not {bounds}")

    def forward(self, input: TensorBuffer) -> TensorBuffer:
        self.seed = seed_for(self.seed, input.is_global)
        seed, bounds = (self.seed, input._uses_by(self)), images.CropBounds(*self.bounds)
        return input._map(images.cropped_at_random, seed, bounds, takes_place=True)


class OFRecordImageDecoderRandomCrop(OFRecordImageDecoder):
    """A random crop of each image, with a share of its area and a ratio of width to height.

    If none of `num_attempts` crops fits, it is the largest one of an allowed ratio and area.
    """

    def __init__(
        self,
        blob_name: str,
        color_space: str = "BGR",
        num_attempts: int = 10,
        random_seed: int | None = None,
        random_area: Sequence[float] = _AREA,
        random_aspect_ratio: Sequence[float] = _ASPECT_RATIO,
    ) -> None:
        super().__init__(blob_name, color_space)
        self._crop = _RandomCrop(random_seed, random_area, random_aspect_ratio, num_attempts)

    def forward(self, input: TensorBuffer) -> TensorBuffer:
        return self._crop(super().forward(input))


class OFRecordImageGpuDecoderRandomCropResize(Module):
    """From image files to random crops, resized to uint8 RGB of `(batch, height, width, 3)`.

    Despite the name they are decoded on the host, and then moved to the GPU if there is one.
    """

    def __init__(
        self,
        target_width: int,
        target_height: int,
        num_attempts: int = 10,
        seed: int | None = 0,
        random_area: Sequence[float] = _AREA,
        random_aspect_ratio: Sequence[float] = _ASPECT_RATIO,
        num_workers: int = 3,
        warmup_size: int = 6400,
        max_num_pixels: int = 2**26,
    ) -> None:
        super().__init__()
        self.target_width, self.target_height = target_width, target_height
        self._crop = _RandomCrop(seed, random_area, random_aspect_ratio, num_attempts)

    def forward(self, input: TensorBuffer) -> Tensor:
        crops = self._crop(require_buffer(input, tensor_buffer)._map(images.decoded, "RGB"))
        size = self.target_width, self.target_height
        resized = crops._map(images.resized, size, "bilinear")._map(getattr, "image")
        batch = resized._tensor((*size[::-1], 3), dtypes.uint8)
        return to(batch, "cuda") if runtime.device_count("cuda") else batch
