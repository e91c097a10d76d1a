"""The test with which transformers decides how to draw the embeddings of new tokens."""

from ofjax._tensor import Tensor
from ofjax.core.dispatch.dispatcher import dispatch_many
from ofjax_ops.decomposition import cholesky


class _PositiveDefinite:
    def check(self, value: Tensor) -> Tensor:
        """For each matrix, whether it is symmetric and has a Cholesky factor."""
        factor, _ = dispatch_many(cholesky, value.detach(), upper=False)
        return (value.isclose(value.mT, atol=1e-6) & ~factor.isnan()).flatten(-2).all(-1)


positive_definite = _PositiveDefinite()
