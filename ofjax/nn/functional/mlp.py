"""A stack of linear maps."""

from collections.abc import Sequence

from ofjax._tensor import Tensor
from ofjax.core.generator import Generator
from ofjax.nn.functional.dense import linear
from ofjax.nn.functional.dropping import dropout


def fused_mlp(
    x: Tensor,
    weights: Sequence[Tensor],
    biases: Sequence[Tensor],
    skip_final_activation: bool,
    dropout_rate_list: Sequence[float] | None = None,
    generator: Generator | None = None,
) -> Tensor:
    """For each weight and bias: `linear`, a ReLU, and dropout at that layer's rate, if any."""
    rates = [0.0] * len(weights) if dropout_rate_list is None else dropout_rate_list
    if not 0 < len(weights) == len(biases) == len(rates):
        raise RuntimeError(
            "fused_mlp needs a weight, a bias and a dropout rate for each of one or more layers, "
            f"but got {len(weights)}, {len(biases)} and {len(rates)}"
        )
    for depth, (weight, bias, rate) in enumerate(zip(weights, biases, rates), 1):
        x = linear(x, weight, bias)
        if depth < len(weights) or not skip_final_activation:
            x = x.relu()
        x = dropout(x, rate, generator=generator)
    return x
