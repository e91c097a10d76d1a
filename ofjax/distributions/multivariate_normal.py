"""The normal distribution of vectors."""

import math
from collections.abc import Sequence

from ofjax._tensor import Tensor
from ofjax.core.size import broadcast
from ofjax.core.tensor.base import require_tensors
from ofjax.distributions.distribution import Distribution
from ofjax.functions.decomposition import cholesky
from ofjax.functions.random import randn
from ofjax.functions.solving import inverse, solve_triangular


class MultivariateNormal(Distribution):
    """Normal vectors around `loc`. Give their covariance, its inverse, or its Cholesky factor.

    >>> covariance = flow.tensor([[4.0, 2.0], [2.0, 10.0]])
    >>> flow.distributions.MultivariateNormal(flow.zeros(2), covariance).scale_tril.tolist()
    [[2.0, 0.0], [1.0, 3.0]]
    """

    has_rsample = True
    _requirement = "a lower triangular scale with a diagonal above zero, and a loc that is not NaN"

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = [m for m in (covariance_matrix, precision_matrix, scale_tril) if m is not None]
        require_tensors(loc, *given)
        if len(given) != 1 or not loc.ndim or given[0]._shape[-2:] != loc._shape[-1:] * 2:
            raise ValueError(
                f"MultivariateNormal needs vectors, and one square matrix for each, but got loc "
                f"{loc._shape} and the matrices {[matrix._shape for matrix in given]}"
            )
        if scale_tril is None:
            covariance = given[0] if precision_matrix is None else inverse(given[0])
            # The gradient is then symmetric too, although the factor reads one triangle.
            scale_tril = cholesky((covariance + covariance.mT) / 2)
        batch, event = broadcast(loc._shape[:-1], scale_tril._shape[:-2]), loc._shape[-1:]
        self.loc = loc.expand(*batch, *event)
        self.scale_tril = scale_tril.expand(*batch, *event, *event)
        super().__init__(batch, event, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    def variance(self) -> Tensor:
        return self.scale_tril.square().sum(-1)

    @property
    def covariance_matrix(self) -> Tensor:
        """The expected product of each pair of elements' distances from their means."""
        return self.scale_tril @ self.scale_tril.mT

    @property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        return inverse(self.covariance_matrix)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, loc = self._extended_shape(sample_shape), self._if_valid(self.loc)
        noise = randn((*shape, 1), dtype=loc.dtype, device=loc._place.whole)
        return loc + (self.scale_tril @ noise).squeeze(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        offsets = (self._if_supported(value) - self.loc).unsqueeze(-1)
        distances = solve_triangular(self.scale_tril, offsets, upper=False).square().sum((-2, -1))
        return -distances / 2 - self._log_normalizer()

    def entropy(self) -> Tensor:
        return self._if_valid(self._log_normalizer()) + self.event_shape[0] / 2

    def _log_normalizer(self) -> Tensor:
        return (self.scale_tril.diagonal(0, -2, -1) * math.sqrt(math.tau)).log().sum(-1)

    def _is_valid(self) -> Tensor:
        is_lower = (self.scale_tril.triu(1) == 0).all(-1)
        return is_lower & (self.scale_tril.diagonal(0, -2, -1) > 0) & ~self.loc.isnan()

    def _supports(self, value: Tensor) -> Tensor:
        return ~value.isnan()
