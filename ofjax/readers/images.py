"""Stages on one image of `(height, width, channels)`. As in OneFlow, OpenCV does the work."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

CHANNELS = {"RGB": 3, "BGR": 3, "GRAY": 1}
INTERPOLATIONS = {
    "bilinear": "INTER_LINEAR",
    "nearest_neighbor": "INTER_NEAREST",
    "nn": "INTER_NEAREST",
    "bicubic": "INTER_CUBIC",
    "area": "INTER_AREA",
}
_JPEG = b"\xff\xd8"


def _opencv() -> Any:
    try:
        import cv2
    except ImportError as error:
        raise ImportError("decoding images needs OpenCV: install ofjax[readers]") from error
    return cv2


def require_color_space(color_space: str) -> str:
    """Refuse an unknown one."""
    if color_space not in CHANNELS:
        raise ValueError(f"color_space must be one of {[*CHANNELS]}, not {color_space!r}")
    return color_space


def _require_image(image: np.ndarray) -> None:
    if image.ndim != 3 or not image.size:
        raise ValueError(f"an image is (height, width, channels), but this is {image.shape}")


def decoded(data: np.ndarray, color_space: str, dtype: np.dtype | None = None) -> np.ndarray:
    """The image in a file's bytes.

    With a `dtype` this is OneFlow's `image.decode`, which keeps 16 bits and turns a JPEG as its
    EXIF says. Its OFRecord decoders do neither.
    """
    cv2 = _opencv()
    if data.dtype.itemsize != 1:
        raise ValueError(f"an encoded image is bytes, but this is {data.dtype}")
    data = data.ravel().view(np.uint8)
    modes = {"RGB": cv2.IMREAD_COLOR_RGB, "BGR": cv2.IMREAD_COLOR, "GRAY": cv2.IMREAD_GRAYSCALE}
    flags = modes[color_space]
    if dtype is not None:
        flags |= cv2.IMREAD_ANYDEPTH
    elif data[:2].tobytes() == _JPEG:
        flags |= cv2.IMREAD_IGNORE_ORIENTATION
    try:
        image = cv2.imdecode(data, flags)
    except cv2.error:  # It is empty, or claims an absurd size.
        image = None
    if image is None:
        raise ValueError(
            f"its {data.size} bytes, which start with {data[:8].tobytes()!r}, are no whole image"
        )
    return np.atleast_3d(image if dtype is None else saturated(image, dtype))


def saturated(image: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The image in another dtype, rounded and limited to what that holds."""
    if dtype.kind in "iu" and image.dtype != dtype:
        image = np.rint(image.astype(np.float64)).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return image.astype(dtype, copy=False)


class CropBounds(NamedTuple):
    """A crop's share of the area, and its width over its height, lie between these bounds."""

    area: tuple[float, ...]
    aspect_ratio: tuple[float, ...]
    attempts: int

    def size(self, height: int, width: int, rng: np.random.Generator) -> tuple[int, int]:
        narrowest, widest = self.aspect_ratio
        most = min(height, max(int(width / narrowest), 1)), min(width, max(int(height * widest), 1))
        if math.prod(most) < self.area[0] * height * width:
            return most
        for _ in range(self.attempts):
            area = rng.uniform(self.area[0], self.area[1]) * height * width
            ratio = math.exp(rng.uniform(math.log(narrowest), math.log(widest)))
            rows, columns = (max(round(math.sqrt(area * r)), 1) for r in (1 / ratio, ratio))
            if rows <= height and columns <= width and narrowest <= columns / rows <= widest:
                return rows, columns
        scale = math.sqrt(min(self.area[1] * height * width / math.prod(most), 1))
        return max(int(most[0] * scale), 1), max(int(most[1] * scale), 1)


def cropped_at_random(image: np.ndarray, seed: tuple, crop: CropBounds, place: tuple) -> np.ndarray:
    """A crop that follows from the seed and the sample's place, and not from the threads' order."""
    rng, (height, width, _) = np.random.default_rng((*seed, *place)), image.shape
    rows, columns = crop.size(height, width, rng)
    top, left = rng.integers(height - rows + 1), rng.integers(width - columns + 1)
    return image[top : top + rows, left : left + columns]


def cropped(image: np.ndarray, size: tuple[int, int], position: tuple[float, float]) -> np.ndarray:
    """So many rows and columns, at a position from 0 to 1 along each side."""
    _require_image(image)
    if image.shape[0] < size[0] or image.shape[1] < size[1] or image.dtype != np.uint8:
        raise ValueError(f"cannot crop uint8 of {size} from {image.dtype} of {image.shape}")
    top, left = (int((whole - n) * at) for whole, n, at in zip(image.shape, size, position))
    return image[top : top + size[0], left : left + size[1]]


class Resized(NamedTuple):
    """An image, with the factors and the new sizes of its width and its height."""

    image: np.ndarray
    scale: tuple[float, float]
    size: tuple[int, int]


def resized(image: np.ndarray, size: tuple[int, int], interpolation: str) -> Resized:
    """To a width and a height. "auto" averages areas if the image shrinks."""
    _require_image(image)
    cv2, (height, width, _) = _opencv(), image.shape
    if interpolation == "auto":
        interpolation = "bilinear" if math.prod(size) >= height * width else "area"
    try:
        result = cv2.resize(image, size, interpolation=getattr(cv2, INTERPOLATIONS[interpolation]))
    except cv2.error:
        raise ValueError(f"cannot resize {image.dtype} of {image.shape} to {size}") from None
    return Resized(np.atleast_3d(result), (size[0] / width, size[1] / height), size)


def resized_in_ratio(
    image: np.ndarray, target: int, is_longer: bool, limit: int | None, interpolation: str
) -> Resized:
    """One side becomes `target`, unless the other would then pass its `limit`."""
    _require_image(image)
    height, width, _ = image.shape
    ratio = min(height, width) / max(height, width)
    if is_longer:
        short, long = round(target * ratio), target
        if limit and short < limit:
            short, long = limit, round(limit / ratio)
    else:
        short, long = target, round(target / ratio)
        if limit and long > limit:
            short, long = round(limit * ratio), limit
    short = max(short, 1)
    return resized(image, (short, long) if width < height else (long, short), interpolation)


def flipped(image: np.ndarray, code: int) -> np.ndarray:
    """The code's bit 0 swaps left and right, and bit 1 top and bottom."""
    _require_image(image)
    if code not in range(4):
        raise ValueError(f"a flip code is from 0 to 3, not {code}")
    return image[:: -1 if code in (2, 3) else 1, :: -1 if code in (1, 3) else 1]


def normalized(image: np.ndarray, mean: tuple[float, ...], std: tuple[float, ...]) -> np.ndarray:
    """`(image - mean) / std`, by channel."""
    _require_image(image)
    if image.dtype.kind != "f" or not len(mean) == len(std) == image.shape[2]:
        raise ValueError(
            f"{len(mean)} means and {len(std)} deviations need a floating-point image of as many "
            f"channels, not {image.dtype} of {image.shape}"
        )
    return (image - np.array(mean, np.float32)) / np.array(std, np.float32)


def framed(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The image in the top left corner of zeros."""
    _require_image(image)
    room = np.subtract(shape, image.shape)
    if room.min() < 0 or room[2]:
        raise ValueError(f"an image of {image.shape} does not fit in {shape}")
    return np.pad(image, [(0, each) for each in room])
