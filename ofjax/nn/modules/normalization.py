"""Normalisation of each sample by itself."""

from typing import Any

from ofjax._tensor import Tensor
from ofjax.core.device import DeviceLike
from ofjax.core.dtype import DType, float16, float64
from ofjax.core.size import new_shape
from ofjax.functions.creation import SizeLike, ones
from ofjax.nn import functional as F, init
from ofjax.nn.modules.layer import Layer
from ofjax.nn.parameter import Parameter


class AffineNorm(Layer):
    """A normalisation that may be followed by a trained scale and a trained shift."""

    def __init__(
        self,
        shape: SizeLike,
        eps: float | None,
        scales: bool,
        shifts: bool,
        device: DeviceLike | None,
        dtype: DType | None,
    ) -> None:
        super().__init__()
        self.eps: Any = eps
        self._add_parameter("weight", shape, device, dtype, present=scales)
        self._add_parameter("bias", shape, device, dtype, present=shifts)
        AffineNorm.reset_parameters(self)

    def reset_parameters(self) -> None:
        """Set the scale to one, and the shift to zero."""
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)


class _TrailingNorm(AffineNorm):
    _shown = ("eps", "elementwise_affine")

    def __init__(
        self,
        normalized_shape: SizeLike,
        eps: float | None = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        shape = new_shape((normalized_shape,))
        super().__init__(shape, eps, elementwise_affine, elementwise_affine and bias, device, dtype)
        self.normalized_shape, self.elementwise_affine = shape, elementwise_affine

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, {super().extra_repr()}"


class LayerNorm(_TrailingNorm):
    """Standardises over the last dimensions, which are `normalized_shape`, then scales and shifts.

    >>> nn.LayerNorm(2, eps=0)(flow.tensor([[1.0, 5.0]])).tolist()
    [[-1.0, 1.0]]
    """

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_TrailingNorm):
    """Divides by the root mean square over the last dimensions, `normalized_shape`, then scales."""

    def __init__(
        self,
        normalized_shape: SizeLike,
        eps: float | None = 1e-5,
        elementwise_affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(normalized_shape, eps, elementwise_affine, False, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.rms_norm(input, self.normalized_shape, self.weight, self.eps)


class RMSLayerNorm(Layer):
    """The older form of `RMSNorm`, over the last dimension. A float16 weight gives float16."""

    def __init__(self, hidden_size: int, eps: float = 1e-6) -> None:
        super().__init__()
        self.weight, self.variance_epsilon = Parameter(ones(hidden_size)), eps

    def forward(self, hidden_states: Tensor) -> Tensor:
        wide = hidden_states if hidden_states.dtype is float64 else hidden_states.float()
        result = F.rms_norm(wide, self.weight.shape, self.weight, self.variance_epsilon)
        return result.half() if self.weight.dtype is float16 else result


class GroupNorm(AffineNorm):
    """Standardises over each group of channels, then scales and shifts each channel."""

    _shown = ("eps", "affine")

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"{num_channels} channels do not divide into {num_groups} groups")
        super().__init__(num_channels, eps, affine, affine and bias, device, dtype)
        self.num_groups, self.num_channels, self.affine = num_groups, num_channels, affine

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(
            input, self.num_groups, self.weight, self.bias, self.eps, self.num_channels
        )

    def extra_repr(self) -> str:
        return f"{self.num_groups}, {self.num_channels}, {super().extra_repr()}"


class LocalResponseNorm(Layer):
    """Damps each channel by its neighbours; see `functional.local_response_norm`."""

    _shown = ("alpha", "beta", "k")

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(input, self.size, self.alpha, self.beta, self.k)

    def extra_repr(self) -> str:
        return f"{self.size}, {super().extra_repr()}"
