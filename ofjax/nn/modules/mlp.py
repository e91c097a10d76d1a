"""A stack of linear layers."""

from collections.abc import Sequence
from itertools import pairwise

from ofjax._tensor import Tensor
from ofjax.nn.functional.dropping import require_probability
from ofjax.nn.functional.mlp import fused_mlp
from ofjax.nn.modules.layer import Layer, reset_by_fan_in


class FusedMLP(Layer):
    """Linear layers, each with a ReLU and dropout. The parameters are `weight_0`, `bias_0`, ...

    >>> nn.FusedMLP(4, [8, 8], 2, skip_final_activation=True)(flow.ones(5, 4)).shape
    oneflow.Size([5, 2])
    """

    _shown = ("in_features", "hidden_features", "out_features", "skip_final_activation")

    def __init__(
        self,
        in_features: int,
        hidden_features: Sequence[int],
        out_features: int,
        hidden_dropout_rate: Sequence[float] | None = None,
        out_dropout_rate: float = 0.0,
        skip_final_activation: bool = False,
    ) -> None:
        super().__init__()
        rates = hidden_dropout_rate or [0.0] * len(hidden_features)
        if len(rates) != len(hidden_features):
            raise ValueError(
                f"hidden_features={hidden_features} need a dropout rate each, but got {rates}"
            )
        self.in_features, self.out_features = in_features, out_features
        self.hidden_features, self.hidden_layer_num = hidden_features, len(hidden_features)
        self.dropout_rate_list = [require_probability(p) for p in (*rates, out_dropout_rate)]
        self.skip_final_activation = skip_final_activation
        sizes = in_features, *hidden_features, out_features
        for i, (fan_in, fan_out) in enumerate(pairwise(sizes)):
            self._add_parameter(f"weight_{i}", (fan_out, fan_in), None, None)
            self._add_parameter(f"bias_{i}", fan_out, None, None)
        self.reset_parameters()

    def weight(self, i: int) -> Tensor:
        """The weight of layer `i`."""
        return getattr(self, f"weight_{i}")

    def bias(self, i: int) -> Tensor:
        """The bias of layer `i`."""
        return getattr(self, f"bias_{i}")

    def weights(self) -> list[Tensor]:
        """The weight of each layer."""
        return [self.weight(i) for i in range(self.hidden_layer_num + 1)]

    def biases(self) -> list[Tensor]:
        """The bias of each layer."""
        return [self.bias(i) for i in range(self.hidden_layer_num + 1)]

    def reset_parameters(self) -> None:
        """Draw the weights and the biases anew."""
        for weight, bias in zip(self.weights(), self.biases()):
            reset_by_fan_in(weight, bias)

    def forward(self, x: Tensor) -> Tensor:
        rates = self.dropout_rate_list if self.training else None
        return fused_mlp(x, self.weights(), self.biases(), self.skip_final_activation, rates)
