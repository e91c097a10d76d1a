"""A choice among classes."""

import math
from collections.abc import Sequence

from ofjax._tensor import Tensor
from ofjax.core.dtype import FloatInfo
from ofjax.distributions.distribution import Distribution
from ofjax.distributions.parameters import clamp_probs, probs_or_logits
from ofjax.functions.broadcasting import broadcast_tensors
from ofjax.functions.creation import arange


class Categorical(Distribution):
    """An index into the last dimension, drawn in proportion to `probs`, or to `exp(logits)`.

    The attributes `probs` and `logits` are both there, and normalised.

    >>> choice = flow.distributions.Categorical(flow.tensor([1.0, 3.0]))
    >>> choice.probs.tolist(), choice.sample((5,)).shape
    ([0.25, 0.75], oneflow.Size([5]))
    """

    has_enumerate_support = True
    _requirement = "weights that are finite and not negative, with a sum above zero"

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = probs_or_logits(probs, logits)
        if given.ndim == 0:
            raise ValueError("Categorical needs a last dimension for the classes, but got a scalar")
        if probs is None:
            self.probs, self.logits = given.softmax(-1), given.log_softmax(-1)
        else:
            self.probs = given / given.sum(-1, keepdim=True)
            self.logits = clamp_probs(self.probs).log()
        self._classes = given._shape[-1]
        super().__init__(given._shape[:-1], validate_args=validate_args)

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        rows = self._if_valid(self.probs.detach()).reshape(-1, self._classes)
        return rows.multinomial(math.prod(sample_shape), replacement=True).t().reshape(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        index, logits = broadcast_tensors(self._if_supported(value).unsqueeze(-1), self.logits)
        return logits.gather(-1, index[..., :1].long()).squeeze(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(arange(self._classes, device=self.probs._place.whole), expand)

    def entropy(self) -> Tensor:
        # A logit of -inf masks its class, which must add 0 and not NaN.
        finite = self.logits.clamp_min(FloatInfo(self.logits.dtype).min)
        return -(self._if_valid(self.probs) * finite).sum(-1)

    def _is_valid(self) -> Tensor:
        return self.probs >= 0

    def _supports(self, value: Tensor) -> Tensor:
        return (value >= 0) & (value < self._classes) & (value == value.long())
