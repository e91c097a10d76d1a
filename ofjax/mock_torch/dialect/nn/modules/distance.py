"""PyTorch's `CosineSimilarity`."""

from ofjax import nn
from ofjax._tensor import Tensor
from ofjax.mock_torch.dialect.nn import functional


class CosineSimilarity(nn.CosineSimilarity):
    """The cosine between vectors. Each norm counts as no less than `eps`."""

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return functional.cosine_similarity(x1, x2, self.dim, self.eps)
