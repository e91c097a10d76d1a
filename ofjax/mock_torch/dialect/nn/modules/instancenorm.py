"""InstanceNorms that are evaluated by their running statistics, whatever those hold."""

from ofjax import nn
from ofjax._tensor import Tensor
from ofjax.nn.modules import instancenorm


class _InstanceNorm(instancenorm._InstanceNorm):
    def _by_statistics(self, batch: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        return nn.functional.batch_norm(batch, mean, variance, self.weight, self.bias, eps=self.eps)


class InstanceNorm1d(_InstanceNorm, nn.InstanceNorm1d):
    """Standardises each channel of each sample of `([batch,] channels, length)`."""


class InstanceNorm2d(_InstanceNorm, nn.InstanceNorm2d):
    """Standardises each channel of each sample of `([batch,] channels, height, width)`."""


class InstanceNorm3d(_InstanceNorm, nn.InstanceNorm3d):
    """Standardises each channel of each sample of `([batch,] channels, depth, height, width)`."""
