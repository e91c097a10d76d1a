"""Modules that decode, resize and align the images in a tensor buffer."""

from ofjax.nn.modules.image import (
    ImageBatchAlign as batch_align,
    ImageDecode as decode,
    ImageFlip as flip,
    ImageNormalize as normalize,
    ImageResize as Resize,
)

__all__ = ["Resize", "batch_align", "decode", "flip", "normalize"]
