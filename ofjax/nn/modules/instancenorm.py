"""Instance normalisation."""

from ofjax._tensor import Tensor
from ofjax.core.device import DeviceLike
from ofjax.core.dtype import DType
from ofjax.nn import functional as F
from ofjax.nn.functional.normalization import tracked_instance_norm
from ofjax.nn.modules.batchnorm import _NormBase


class _InstanceNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        options = eps, momentum, affine, track_running_stats
        super().__init__(num_features, *options, device, dtype, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        is_unbatched = input.ndim + 1 in self._ranks
        batch = input.unsqueeze(0) if is_unbatched else input
        mean, variance = self._statistics()
        if self.training or mean is None or variance is None:
            options = True, self.momentum or 0.0, self.eps
            result = F.instance_norm(batch, mean, variance, self.weight, self.bias, *options)
        else:
            result = self._by_statistics(batch, mean, variance)
        return result.squeeze(0) if is_unbatched else result

    def _by_statistics(self, batch: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        return tracked_instance_norm(batch, mean, variance, self.weight, self.bias, self.eps)


class InstanceNorm1d(_InstanceNorm):
    """`InstanceNorm2d` for an input of `([batch,] channels, length)`."""

    _ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Standardises each channel of each image of `([batch,] channels, height, width)`.

    With `track_running_stats`, evaluation uses a running average of the images' statistics. Until
    that has been updated, as in a model that OneFlow trained, it uses each image's own.

    >>> nn.InstanceNorm2d(1, eps=0)(flow.tensor([[[[1.0, 5.0]]]])).tolist()
    [[[[-1.0, 1.0]]]]
    """

    _ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """`InstanceNorm2d` for an input of `([batch,] channels, depth, height, width)`."""

    _ranks = (4, 5)
