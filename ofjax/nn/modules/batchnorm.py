"""Batch normalisation."""

from typing import Any, ClassVar

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.device import DeviceLike
from ofjax.functions.creation import ones, zeros
from ofjax.nn import functional as F
from ofjax.nn import init
from ofjax.nn.modules.normalization import AffineNorm


class _BatchNorm(AffineNorm):
    _ranks: ClassVar[tuple[int, ...]]
    _shown = ("eps", "momentum", "affine", "track_running_stats")

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike | None = None,
        dtype: dtypes.DType | None = None,
    ) -> None:
        super().__init__(num_features, eps, affine, affine, device, dtype)
        self.num_features, self.momentum = num_features, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        statistics = {
            "running_mean": zeros(num_features, device=device, dtype=dtype),
            "running_var": ones(num_features, device=device, dtype=dtype),
            "num_batches_tracked": zeros((), device=device, dtype=dtypes.int64),
        }
        for name, tensor in statistics.items():
            self.register_buffer(name, tensor if track_running_stats else None)

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.track_running_stats:
            init.zeros_(self.running_mean)
            init.ones_(self.running_var)
            init.zeros_(self.num_batches_tracked)

    def reset_parameters(self) -> None:
        """Go back to the identity, and forget the batches seen so far."""
        super().reset_parameters()
        self.reset_running_stats()

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in self._ranks:
            expected = " or ".join(f"{rank}D" for rank in self._ranks)
            raise ValueError(f"expected {expected} input, but got shape {tuple(input.shape)}")
        mean, variance, count = self.running_mean, self.running_var, self.num_batches_tracked
        if self.training and not self.track_running_stats:
            mean = variance = None
        is_counted = self.training and mean is not None
        momentum = 1 / (count + 1) if self.momentum is None and is_counted else self.momentum or 0.0
        from_batch = self.training or mean is None
        result = F.batch_norm(
            input, mean, variance, self.weight, self.bias, from_batch, momentum, self.eps
        )
        if is_counted:
            count.add_(1)
        return result

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        if self.num_batches_tracked is not None:  # Older checkpoints have no counter.
            state_dict.setdefault(prefix + "num_batches_tracked", self.num_batches_tracked)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def extra_repr(self) -> str:
        return f"{self.num_features}, {super().extra_repr()}"


class BatchNorm1d(_BatchNorm):
    """`BatchNorm2d` for an input of `(batch, channels)` or `(batch, channels, length)`."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Standardises each channel of `(batch, channels, height, width)`, then scales and shifts it.

    Training uses the batch's statistics, and evaluation their running average. `momentum` is the
    weight of each new batch in that average, and None weighs all batches alike.

    >>> norm = nn.BatchNorm2d(1, momentum=0.5)
    >>> _ = norm(flow.full((2, 1, 3, 3), 4.0))
    >>> norm.running_mean.tolist()
    [2.0]
    """

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """`BatchNorm2d` for an input of `(batch, channels, depth, height, width)`."""

    _ranks = (5,)
