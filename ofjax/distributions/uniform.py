"""The uniform distribution."""

import math
from collections.abc import Sequence

from ofjax._tensor import Tensor
from ofjax.distributions.distribution import Distribution
from ofjax.distributions.parameters import broadcast_all
from ofjax.functions.logic import where
from ofjax.functions.random import rand


class Uniform(Distribution):
    """The uniform distribution on `[low, high)`.

    >>> flow.distributions.Uniform(2, 6).cdf(flow.tensor(3.0)).item()
    0.25
    """

    has_rsample = True
    _requirement = "low < high"

    def __init__(
        self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low._shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Tensor:
        return self._width.square() / 12

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return self.icdf(rand(shape, dtype=self.low.dtype, device=self.low._place.whole))

    def log_prob(self, value: Tensor) -> Tensor:
        value, width = self._if_supported(value), self._width
        is_inside = (self.low <= value) & (value < self.high)
        return where(is_inside, width.new_zeros(()), -math.inf) - width.log()

    def cdf(self, value: Tensor) -> Tensor:
        return ((self._if_supported(value) - self.low) / self._width).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + value * self._if_valid(self._width)

    def entropy(self) -> Tensor:
        return self._if_valid(self._width).log()

    @property
    def _width(self) -> Tensor:
        return self.high - self.low

    def _is_valid(self) -> Tensor:
        return self.low < self.high

    def _supports(self, value: Tensor) -> Tensor:
        return (self.low <= value) & (value <= self.high)
