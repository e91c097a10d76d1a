"""Layers for quantisation, and convolutions that are trained with its rounding."""

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.functions.creation import zeros
from ofjax.nn.functional import quantization as F
from ofjax.nn.functional.spatial import PerAxis
from ofjax.nn.modules.conv import Conv1d, Conv2d, Conv3d, _ConvNd
from ofjax.nn.modules.module import Module


class _OnGrid(Module):
    def __init__(
        self,
        quantization_formula: str = "google",
        quantization_bit: int = 8,
        quantization_scheme: str = "symmetric",
    ) -> None:
        super().__init__()
        self.quantization_formula = quantization_formula
        self.quantization_bit = quantization_bit
        self.quantization_scheme = quantization_scheme
        F.grid_for(*self._grid())

    def _grid(self) -> tuple[str, int, str]:
        return self.quantization_formula, self.quantization_bit, self.quantization_scheme


class MinMaxObserver(_OnGrid):
    """Gives the scale and the zero point of a grid that covers its input, or each of its rows.

    Under the formula "google", the scheme is "symmetric" about zero, or "affine" between the least
    and the greatest element. Under "cambricon", the scale is an exponent of two.

    >>> observer = nn.MinMaxObserver(quantization_bit=2, quantization_scheme="affine")
    >>> [t.item() for t in observer(flow.tensor([-2.0, 4.0]))]
    [2.0, 1.0]
    """

    def __init__(
        self,
        quantization_formula: str = "google",
        quantization_bit: int = 8,
        quantization_scheme: str = "symmetric",
        per_layer_quantization: bool = True,
    ) -> None:
        super().__init__(quantization_formula, quantization_bit, quantization_scheme)
        self.per_layer_quantization = per_layer_quantization

    def forward(self, input: Tensor) -> tuple[Tensor, Tensor]:
        return F.min_max_observer(input, *self._grid(), self.per_layer_quantization)


class MovingAverageMinMaxObserver(_OnGrid):
    """`MinMaxObserver` for moving averages of the bounds, of which `momentum` is kept each step.

    They move in training, while `current_train_step` is at most `stop_update_after_iters`.
    """

    def __init__(
        self,
        stop_update_after_iters: int = 1,
        quantization_formula: str = "google",
        quantization_bit: int = 8,
        quantization_scheme: str = "symmetric",
        momentum: float = 0.95,
    ) -> None:
        super().__init__(quantization_formula, quantization_bit, quantization_scheme)
        self.stop_update_after_iters, self.momentum = stop_update_after_iters, momentum
        self.register_buffer("moving_max", zeros(1))
        self.register_buffer("moving_min", zeros(1))

    def reset_running_stats(self) -> None:
        """Forget the bounds seen so far."""
        self.moving_max.zero_()
        self.moving_min.zero_()

    def forward(self, input: Tensor, current_train_step: Tensor) -> tuple[Tensor, Tensor]:
        tensors = input, current_train_step, self.moving_max, self.moving_min
        options: tuple = self.training, self.stop_update_after_iters, *self._grid(), self.momentum
        return F.moving_average_min_max_observer(*tensors, *options)


class Quantization(_OnGrid):
    """Gives the number of each element's nearest level, on the grid that an observer chose."""

    def forward(self, input: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
        return F.quantization(input, scale, zero_point, *self._grid())


class FakeQuantization(_OnGrid):
    """Rounds to the grid that an observer chose, and passes gradients straight through.

    >>> x, scale, zero_point = flow.tensor([0.3, 9.0]), flow.tensor([0.5]), flow.zeros(1)
    >>> nn.FakeQuantization(quantization_bit=4)(x, scale, zero_point).tolist()
    [0.5, 3.5]
    """

    def forward(self, input: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
        return F.fake_quantization(input, scale, zero_point, *self._grid())


class _QatConvNd(_ConvNd):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis | str = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        quantization_formula: str = "google",
        quantization_bit: int = 8,
        quantization_scheme: str = "symmetric",
        weight_quant_per_layer: bool = True,
        input_quant_momentum: float = 0.95,
    ) -> None:
        geometry = kernel_size, stride, padding, dilation, groups
        super().__init__(in_channels, out_channels, *geometry, bias, padding_mode)
        grid = quantization_formula, quantization_bit, quantization_scheme
        self.input_min_max_observer = MovingAverageMinMaxObserver(1, *grid, input_quant_momentum)
        self.weight_min_max_observer = MinMaxObserver(*grid, weight_quant_per_layer)
        self.fake_quantizer = FakeQuantization(*grid)
        self.register_buffer("current_train_step", zeros(1, dtype=dtypes.int64))

    def forward(self, x: Tensor) -> Tensor:
        x = self.fake_quantizer(x, *self.input_min_max_observer(x, self.current_train_step))
        weight = self.fake_quantizer(self.weight, *self.weight_min_max_observer(self.weight))
        return self._conv_forward(x, weight, self.bias)


class QatConv1d(_QatConvNd, Conv1d):
    """`QatConv2d` for an input of `(batch, in_channels, length)`."""


class QatConv2d(_QatConvNd, Conv2d):
    """A `Conv2d` that rounds its input and its weight with `FakeQuantization`.

    The input's grid follows a moving average in training. The layer never advances its buffer
    `current_train_step`: set that above 1 to freeze the grid.
    """


class QatConv3d(_QatConvNd, Conv3d):
    """`QatConv2d` for an input of `(batch, in_channels, depth, height, width)`."""
