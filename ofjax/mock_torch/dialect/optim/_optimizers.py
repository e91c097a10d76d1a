"""PyTorch's signatures for ofjax's optimizers. `foreach`, `fused` and `capturable` are hints."""

from typing import Any

from ofjax import optim
from ofjax.mock_torch.dialect.optim._base import Optimizer
from ofjax.optim.optimizer import ParamGroup, Params, Rule

Pair = tuple[float, float]


def _options(arguments: dict[str, Any]) -> dict[str, Any]:
    """The options among the `locals()` of a constructor."""
    return {k: value for k, value in arguments.items() if k not in ("self", "params", "__class__")}


class SGD(Optimizer, optim.SGD):
    """Gradient descent. Its first step is not dampened, and `maximize` spares the weight decay."""

    _velocity = "momentum_buffer"

    def __init__(
        self,
        params: Params,
        lr: float = 0.001,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, _options(locals()))

    def _validate(self, group: ParamGroup) -> None:
        super()._validate(group)
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ValueError(
                "nesterov needs a momentum and no dampening, but got "
                f"momentum={group['momentum']} and dampening={group['dampening']}"
            )

    def _counts_steps(self, group: ParamGroup) -> bool:
        return bool(group["dampening"] and group["momentum"])


class Adam(Optimizer, optim.Adam):
    """Adam, whose bias correction counts each parameter's own steps."""

    def __init__(
        self,
        params: Params,
        lr: float = 0.001,
        betas: Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(params, _options(locals()))


class AdamW(Adam, optim.AdamW):
    """Adam whose weight decay, 0.01 by default, shrinks the parameter directly."""

    def __init__(
        self,
        params: Params,
        lr: float = 0.001,
        betas: Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, **_options(locals()), decoupled_weight_decay=True)


class Adamax(Optimizer, optim.Adamax):
    """Adam that divides by the gradient's fading peak."""

    def __init__(
        self,
        params: Params,
        lr: float = 0.002,
        betas: Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, _options(locals()))


class NAdam(Optimizer, optim.NAdam):
    """Adam with Nesterov momentum."""

    def __init__(
        self,
        params: Params,
        lr: float = 0.002,
        betas: Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 0.004,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, _options(locals()))


class RAdam(Optimizer, optim.RAdam):
    """Adam that warms up by itself."""

    def __init__(
        self,
        params: Params,
        lr: float = 0.001,
        betas: Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, _options(locals()))


class Adagrad(Optimizer, optim.Adagrad):
    """Adagrad, whose rate decays with each parameter's own steps."""

    def __init__(
        self,
        params: Params,
        lr: float = 0.01,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, _options(locals()))


class RMSprop(Optimizer, optim.RMSprop):
    """RMSprop, with `eps` added after the root."""

    def __init__(
        self,
        params: Params,
        lr: float = 0.01,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, _options(locals()))

    def _rule(self, group: ParamGroup) -> Rule:
        return super()._rule(group).counted(takes_step=False)


class Adadelta(Optimizer, optim.Adadelta):
    """Scales the gradient by the size of the recent changes over that of the recent gradients."""

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, _options(locals()))

    def _rule(self, group: ParamGroup) -> Rule:
        rule = super()._rule(group)._replace(state=("square_avg", "acc_delta"))
        return rule.counted(takes_step=False)


class Rprop(Optimizer, optim.Rprop):
    """Moves each element against the sign of its gradient, by a step of its own."""

    def __init__(
        self,
        params: Params,
        lr: float = 0.01,
        etas: Pair = (0.5, 1.2),
        step_sizes: Pair = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, _options(locals()))


class ASGD(Optimizer, optim.ASGD):
    """Gradient descent at a falling rate, which keeps an average of each parameter."""

    def __init__(
        self,
        params: Params,
        lr: float = 0.01,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, _options(locals()))


class LBFGS(Optimizer, optim.LBFGS):
    """L-BFGS, whose line search may use up the evaluations that `max_eval` has left."""

    _history = ("old_stps", "old_dirs", "ro")

    def __init__(
        self,
        params: Params,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        max_eval = max_iter * 5 // 4 if max_eval is None else max_eval
        super().__init__(params, _options(locals()))

    def _most_probes(self, evaluations_left: int) -> int:
        return evaluations_left
