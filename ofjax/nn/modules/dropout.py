"""Dropout layers. They act only in training mode."""

from typing import ClassVar

from ofjax._tensor import Tensor
from ofjax.core.generator import Generator
from ofjax.nn import functional as F
from ofjax.nn.functional.dropping import channel_dropout, require_probability
from ofjax.nn.modules.layer import Layer


class _Dropout(Layer):
    _shown = ("p", "inplace")

    def __init__(
        self, p: float = 0.5, inplace: bool = False, generator: Generator | None = None
    ) -> None:
        super().__init__()
        self.p, self.inplace, self.generator = require_probability(p), inplace, generator


class AlphaDropout(_Dropout):
    """The dropout that goes with `SELU`; see `functional.alpha_dropout`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.alpha_dropout(input, self.p, self.training, self.inplace, self.generator)


class Dropout(_Dropout):
    """Zeroes each element with chance `p`, and divides the rest by `1 - p`."""

    def forward(self, input: Tensor, addend: Tensor | None = None) -> Tensor:
        return F.dropout(input, self.p, self.training, self.inplace, self.generator, addend=addend)


class _ChannelDropout(Dropout):
    _rank: ClassVar[int]

    def forward(self, input: Tensor, addend: Tensor | None = None) -> Tensor:
        options = self.p, self.training, self.inplace, self.generator
        result = channel_dropout(self._rank, input, *options)
        return result if addend is None else result + addend


class Dropout1d(_ChannelDropout):
    """Zeroes whole channels; see `functional.dropout1d`."""

    _rank = 1


class Dropout2d(_ChannelDropout):
    """Zeroes whole channels; see `functional.dropout2d`."""

    _rank = 2


class Dropout3d(_ChannelDropout):
    """Zeroes whole channels; see `functional.dropout3d`."""

    _rank = 3
