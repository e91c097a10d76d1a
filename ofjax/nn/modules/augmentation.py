"""Modules that prepare a batch of decoded images."""

from collections.abc import Sequence

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.device import DeviceLike
from ofjax.core.generator import Generator
from ofjax.core.placement import Placement, SbpLike
from ofjax.core.tensor.base import require_tensors
from ofjax.functions.creation import tensor
from ofjax.functions.logic import where
from ofjax.functions.random import rand
from ofjax.nn.modules.module import Module
from ofjax.readers import images
from ofjax.readers.buffers import TensorBuffer, require_buffer, tensor_buffer


class CoinFlip(Module):
    """Each call draws `batch_size` int8 values, each of which is 1 with the given probability.

    >>> nn.CoinFlip(2, probability=1)()
    tensor([1, 1], dtype=oneflow.int8)
    """

    def __init__(
        self,
        batch_size: int = 1,
        random_seed: int | None = None,
        probability: float = 0.5,
        device: DeviceLike | None = None,
        placement: Placement | None = None,
        sbp: SbpLike | None = None,
    ) -> None:
        super().__init__()
        if not 0 <= probability <= 1:
            raise ValueError(f"probability must be from 0 to 1, not {probability}")
        self.batch_size, self.probability = batch_size, probability
        generator = None if random_seed is None else Generator().manual_seed(random_seed)
        self._options = {
            "generator": generator,
            "device": device,
            "placement": placement,
            "sbp": sbp,
        }

    def forward(self) -> Tensor:
        return (rand(self.batch_size, **self._options) < self.probability).to(dtypes.int8)  # type: ignore[arg-type]


class CropMirrorNormalize(Module):
    """From uint8 images of `(batch, height, width, channels)` to `(image - mean) / std`.

    A crop of size 0 keeps the whole side, and its position runs from 0 to 1. With a crop, the
    images may be a tensor buffer. Those whose `mirror` is not 0 are then flipped left to right.

    >>> images = flow.tensor([[[[2], [4], [6]]]], dtype=flow.uint8)
    >>> nn.CropMirrorNormalize("GRAY", std=[2.0])(images, flow.ones(1)).tolist()
    [[[[3.0, 2.0, 1.0]]]]
    """

    def __init__(
        self,
        color_space: str = "BGR",
        output_layout: str = "NCHW",
        crop_h: int = 0,
        crop_w: int = 0,
        crop_pos_y: float = 0.5,
        crop_pos_x: float = 0.5,
        mean: Sequence[float] = (0.0,),
        std: Sequence[float] = (1.0,),
        output_dtype: dtypes.DType = dtypes.float32,
    ) -> None:
        super().__init__()
        images.require_color_space(color_space)
        if output_layout not in ("NCHW", "NHWC"):
            raise ValueError(f"output_layout must be 'NCHW' or 'NHWC', not {output_layout!r}")
        if not (0 <= crop_pos_y <= 1 and 0 <= crop_pos_x <= 1):
            raise ValueError(f"a crop's position is from 0 to 1, not {crop_pos_y, crop_pos_x}")
        self.color_space, self.output_layout = color_space, output_layout
        self.crop_h, self.crop_w = crop_h, crop_w
        self.crop_pos_y, self.crop_pos_x = crop_pos_y, crop_pos_x
        self.mean, self.std, self.output_dtype = mean, std, output_dtype

    def forward(self, input: Tensor | TensorBuffer, mirror: Tensor | None = None) -> Tensor:
        channels = images.CHANNELS[self.color_space]
        if isinstance(input, TensorBuffer):
            input = self._cropped(require_buffer(input, tensor_buffer), channels)
        require_tensors(input, optional=[mirror])
        if input.dtype is not dtypes.uint8 or input._shape[3:] != (channels,):
            raise RuntimeError(
                f"{self.color_space} images must be uint8 of (batch, height, width, {channels}), "
                f"but are {input.dtype} of {input._shape}"
            )
        for dim, size, at in ((1, self.crop_h, self.crop_pos_y), (2, self.crop_w, self.crop_pos_x)):
            if not 0 <= size <= input._shape[dim]:
                raise RuntimeError(f"cannot crop {input._shape} to {self.crop_h, self.crop_w}")
            if size:
                input = input.narrow(dim, int((input._shape[dim] - size) * at), size)
        # In planes, NumPy and XLA both loop over whole rows, and not over three channels.
        planes = input.permute(0, 3, 1, 2).contiguous()
        if mirror is not None:
            planes = where(mirror.reshape(len(input), 1, 1, 1) != 0, planes.flip(3), planes)
        place = input._place.whole
        mean, std = (tensor(x, dtypes.float32, place).view(-1, 1, 1) for x in (self.mean, self.std))
        result = ((planes.float() - mean) / std).to(self.output_dtype)
        return result if self.output_layout == "NCHW" else result.permute(0, 2, 3, 1).contiguous()

    def _cropped(self, input: TensorBuffer, channels: int) -> Tensor:
        size = self.crop_h, self.crop_w
        if min(size) < 1:
            raise RuntimeError(f"images of different sizes need a crop_h and a crop_w, not {size}")
        crops = input._map(images.cropped, size, (self.crop_pos_y, self.crop_pos_x))
        return crops._tensor((*size, channels), dtypes.uint8)
