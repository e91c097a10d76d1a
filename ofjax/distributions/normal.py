"""The normal distribution."""

import math
from collections.abc import Sequence

from ofjax._tensor import Tensor
from ofjax.distributions.distribution import Distribution
from ofjax.distributions.parameters import broadcast_all
from ofjax.functions.random import randn

_LOG_ROOT_TAU = math.log(math.tau) / 2


class Normal(Distribution):
    """The normal distribution with the mean `loc` and the standard deviation `scale`.

    >>> flow.distributions.Normal(0, 1).log_prob(flow.tensor([0.0, 2.0]))
    tensor([-0.9189, -2.9189], dtype=oneflow.float32)
    """

    has_rsample = True
    _requirement = "a scale above zero, and a loc that is not NaN"

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc._shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    @property
    def stddev(self) -> Tensor:
        return self.scale

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, loc = self._extended_shape(sample_shape), self._if_valid(self.loc)
        return loc + self.scale * randn(shape, dtype=loc.dtype, device=loc._place.whole)

    def log_prob(self, value: Tensor) -> Tensor:
        return -self._standardised(value).square() / 2 - self.scale.log() - _LOG_ROOT_TAU

    def cdf(self, value: Tensor) -> Tensor:
        return (1 + (self._standardised(value) / math.sqrt(2)).erf()) / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self._if_valid(self.loc) + self.scale * math.sqrt(2) * (2 * value - 1).erfinv()

    def entropy(self) -> Tensor:
        return self._if_valid(self.scale).log() + (_LOG_ROOT_TAU + 0.5)

    def _standardised(self, value: Tensor) -> Tensor:
        return (self._if_supported(value) - self.loc) / self.scale

    def _is_valid(self) -> Tensor:
        return (self.scale > 0) & ~self.loc.isnan()

    def _supports(self, value: Tensor) -> Tensor:
        return ~value.isnan()
