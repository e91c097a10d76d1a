"""PyTorch's `RMSNorm`."""

from ofjax import nn
from ofjax.core.device import DeviceLike
from ofjax.core.dtype import DType
from ofjax.functions.creation import SizeLike


class RMSNorm(nn.RMSNorm):
    """Divides by the root mean square, then scales. The default `eps` is the machine's."""

    def __init__(
        self,
        normalized_shape: SizeLike,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(normalized_shape, eps, elementwise_affine, device, dtype)
        del self.bias  # Initialisers tell by `hasattr` whether there is one to fill.

    def reset_parameters(self) -> None:
        """Set the scale to one."""
        if self.weight is not None:
            nn.init.ones_(self.weight)
