"""A choice between 0 and 1."""

from collections.abc import Sequence

from ofjax._tensor import Tensor
from ofjax.distributions.distribution import Distribution
from ofjax.distributions.parameters import clamp_probs, probs_or_logits
from ofjax.functions.activation import logsigmoid


class Bernoulli(Distribution):
    """1 with the chance `probs`, or `sigmoid(logits)`, and otherwise 0.

    >>> flow.distributions.Bernoulli(flow.tensor([0.0, 1.0])).sample().tolist()
    [0.0, 1.0]
    """

    has_enumerate_support = True
    _requirement = "probabilities from 0 to 1"

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._given, self._has_logits = probs_or_logits(probs, logits), probs is None
        super().__init__(self._given._shape, validate_args=validate_args)

    @property
    def probs(self) -> Tensor:
        """The chance of a 1."""
        return self._given.sigmoid() if self._has_logits else self._given

    @property
    def logits(self) -> Tensor:
        """The logarithm of the odds of a 1."""
        if self._has_logits:
            return self._given
        probs = clamp_probs(self._given)
        return probs.log() - (-probs).log1p()

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        chances = self._if_valid(self.probs.detach()).expand(self._extended_shape(sample_shape))
        return chances.bernoulli(dtype=chances.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._expected_log(self._if_supported(value))

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(self._given.new_tensor([0, 1]), expand)

    def entropy(self) -> Tensor:
        return -self._expected_log(self._if_valid(self.probs))

    def _expected_log(self, share_of_ones: Tensor) -> Tensor:
        logits = self.logits
        return share_of_ones * logsigmoid(logits) + (1 - share_of_ones) * logsigmoid(-logits)

    def _is_valid(self) -> Tensor:
        probs = self.probs
        return (probs >= 0) & (probs <= 1)

    def _supports(self, value: Tensor) -> Tensor:
        return (value == 0) | (value == 1)
