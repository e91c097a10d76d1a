"""Batch normalisation."""

from typing import Any, ClassVar

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.device import DeviceLike
from ofjax.engine.cluster import world
from ofjax.functions.creation import ones, zeros
from ofjax.nn import functional as F, init
from ofjax.nn.functional.synchronized import sync_batch_norm
from ofjax.nn.modules.module import Module
from ofjax.nn.modules.normalization import AffineNorm


class _NormBase(AffineNorm):
    """A normalisation of each channel that may keep running statistics."""

    _ranks: ClassVar[tuple[int, ...]] = ()
    _counts_batches: ClassVar[bool] = True
    _version = 2  # The layout with a counter, by PyTorch's numbering.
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
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, affine, affine and bias, device, dtype)
        self.num_features, self.momentum = num_features, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        statistics = {
            "running_mean": zeros(num_features, device=device, dtype=dtype),
            "running_var": ones(num_features, device=device, dtype=dtype),
            "num_batches_tracked": zeros((), device=device, dtype=dtypes.int64),
        }
        for name, tensor in statistics.items():
            self.register_buffer(name, tensor if track_running_stats else None)
        if not self._counts_batches:
            self.register_buffer("num_batches_tracked", None)

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.track_running_stats:
            init.zeros_(self.running_mean)
            init.ones_(self.running_var)
        if self.num_batches_tracked is not None:
            init.zeros_(self.num_batches_tracked)

    def reset_parameters(self) -> None:
        """Go back to the identity, and forget the batches seen so far."""
        super().reset_parameters()
        self.reset_running_stats()

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in self._ranks:
            expected = " or ".join(f"{rank}D" for rank in self._ranks)
            raise ValueError(f"expected {expected} input, but got shape {tuple(input.shape)}")

    def _statistics(self) -> tuple[Tensor | None, Tensor | None]:
        """The running mean and variance, if this call is to use them or update them."""
        if self.training and not self.track_running_stats:
            return None, None
        return self.running_mean, self.running_var

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        if self.num_batches_tracked is not None:  # Older checkpoints have no counter.
            state_dict.setdefault(prefix + "num_batches_tracked", self.num_batches_tracked)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def extra_repr(self) -> str:
        return f"{self.num_features}, {super().extra_repr()}"


class _BatchNorm(_NormBase):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        (mean, variance), count = self._statistics(), self.num_batches_tracked
        is_counted = self.training and mean is not None and count is not None
        momentum = 1 / (count + 1) if self.momentum is None and is_counted else self.momentum or 0.0
        from_batch = self.training or mean is None
        result = self._normalize(
            input, mean, variance, self.weight, self.bias, from_batch, momentum, self.eps
        )
        if is_counted:
            count.add_(1)
        return result

    def _normalize(self, input: Tensor, *arguments: Any) -> Tensor:
        return F.batch_norm(input, *arguments)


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


class SyncBatchNorm(_BatchNorm):
    """A BatchNorm of any rank that trains on the statistics of all ranks' batches together.

    The batches may differ in size. A global input needs nothing special, and gets none.
    """

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim < 2:
            raise ValueError(f"expected at least 2D input, but got shape {tuple(input.shape)}")

    def _normalize(self, input: Tensor, *arguments: Any) -> Tensor:
        if self.training and input.is_local and world.WORLD_SIZE > 1:
            running_mean, running_var, weight, bias, _, momentum, eps = arguments
            return sync_batch_norm(input, running_mean, running_var, weight, bias, momentum, eps)
        return super()._normalize(input, *arguments)

    @classmethod
    def convert_sync_batchnorm(cls, module: Module) -> Module:
        """The module, with each BatchNorm replaced by one of these on the same tensors."""
        if isinstance(module, _BatchNorm) and not isinstance(module, cls):
            converted = object.__new__(cls)
            vars(converted).update(vars(module))
            module = converted
        for name, child in list(module._modules.items()):
            if child is not None:
                module._modules[name] = cls.convert_sync_batchnorm(child)
        return module


class _FusedBatchNorm(_NormBase):
    _counts_batches = False

    def forward(self, input: Tensor, addend: Tensor | None = None) -> Tensor:
        self._check_input_dim(input)
        if self.momentum is None:
            raise ValueError("a fused BatchNorm does not count batches, so it needs a momentum")
        if addend is not None and addend.shape != input.shape:
            raise RuntimeError(
                f"addend {tuple(addend.shape)} must have the shape of input {tuple(input.shape)}"
            )
        mean, variance = self._statistics()
        options = self.training or mean is None, self.momentum, self.eps
        result = F.batch_norm(input, mean, variance, self.weight, self.bias, *options)
        return F.relu(result if addend is None else result + addend)

    def extra_repr(self) -> str:
        return f"num_features={super().extra_repr()}"


class FusedBatchNorm1d(_FusedBatchNorm):
    """`relu(BatchNorm1d(input) + addend)`, in which the addend is optional."""

    _ranks = (2, 3)


class FusedBatchNorm2d(_FusedBatchNorm):
    """`relu(BatchNorm2d(input) + addend)`, in which the addend is optional."""

    _ranks = (4,)


class FusedBatchNorm3d(_FusedBatchNorm):
    """`relu(BatchNorm3d(input) + addend)`, in which the addend is optional."""

    _ranks = (5,)
