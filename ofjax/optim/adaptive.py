"""Optimizers that divide the gradient by its size in the past: Adagrad, RMSprop and Adadelta."""

from typing import Any, ClassVar

from ofjax._tensor import Tensor
from ofjax.functions.creation import full_like
from ofjax.optim.optimizer import Optimizer, ParamGroup, Params, Rule, require_not_negative
from ofjax_ops import optim as ops


class Adagrad(Optimizer):
    """Divides the gradient by the root of the sum of all its squares so far, plus `eps`.

    That sum starts at `initial_accumulator_value`. After `n` steps of the optimizer, the rate is
    `lr / (1 + n * lr_decay)`.
    """

    _takes_rows = True
    _pytorch_options = ("lr", "lr_decay", "weight_decay")

    def __init__(
        self,
        params: Params,
        lr: float = 0.001,
        lr_decay: float = 0.0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        contiguous_params: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        options = {"lr": lr, "lr_decay": lr_decay, "weight_decay": weight_decay, "eps": eps}
        options |= {"initial_accumulator_value": initial_accumulator_value, "maximize": maximize}
        super().__init__(params, options | {"contiguous_params": contiguous_params})

    def _validate(self, group: ParamGroup) -> None:
        require_not_negative(
            group, "lr", "lr_decay", "weight_decay", "initial_accumulator_value", "eps"
        )

    def _initial(self, name: str, param: Tensor, group: ParamGroup) -> Tensor:
        if name == "sum":
            return full_like(param, group["initial_accumulator_value"])
        return super()._initial(name, param, group)

    def _rule(self, group: ParamGroup) -> Rule:
        rule = Rule(
            ops.adagrad,
            state=("sum",),
            data=(group["lr"], group["lr_decay"], group["eps"], group["weight_decay"]),
            static={"maximize": group["maximize"]},
        )
        return self._with_step(rule, group)

    def _differs_from_pytorch(self, group: dict[str, Any], is_behind: bool) -> bool:
        return is_behind


class RMSprop(Optimizer):
    """Divides the gradient by the root of its running mean square, or if `centered`, its variance.

    As in OneFlow, `eps` is added under the root. `momentum` acts on the divided gradient.

    >>> w = flow.zeros(1, requires_grad=True)
    >>> (w * 100).sum().backward()
    >>> flow.optim.RMSprop([w], lr=1, alpha=0.75).step()
    >>> round(w.item(), 4)
    -2.0
    """

    _takes_rows = True
    _pytorch_options = ("lr", "alpha", "eps", "weight_decay", "momentum", "centered")

    def __init__(
        self,
        params: Params,
        lr: float = 0.001,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0.0,
        centered: bool = False,
        contiguous_params: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        options = {"lr": lr, "alpha": alpha, "eps": eps, "weight_decay": weight_decay}
        options |= {"momentum": momentum, "centered": centered, "maximize": maximize}
        super().__init__(params, options | {"contiguous_params": contiguous_params})

    def _validate(self, group: ParamGroup) -> None:
        require_not_negative(group, "lr", "alpha", "eps", "weight_decay", "momentum")

    def _rule(self, group: ParamGroup) -> Rule:
        state = ("square_avg", "grad_avg") if group["centered"] else ("square_avg",)
        # A momentum that is cycled may pass through zero.
        has_momentum = group["momentum"] or "max_momentum" in group
        return Rule(
            ops.rmsprop,
            state=(*state, "momentum_buffer") if has_momentum else state,
            data=(
                group["lr"],
                group["alpha"],
                group["eps"],
                group["weight_decay"],
                group["momentum"],
            ),
            static={
                "centered": group["centered"],
                "eps_under_root": not self._follows_pytorch(group),
                "maximize": group["maximize"],
            },
        )

    def _differs_from_pytorch(self, group: dict[str, Any], is_behind: bool) -> bool:
        return True


class Adadelta(Optimizer):
    """Scales the gradient by the size of the recent changes over that of the recent gradients.

    Both are root mean squares that fade at the rate `rho`, with `eps` added under the root.
    """

    _takes_rows = True
    _pytorch_options = ("lr", "rho", "eps", "weight_decay")
    _pytorch_names: ClassVar = {"square_avg": "square_avgs", "acc_delta": "acc_deltas"}

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        maximize: bool = False,
        contiguous_params: bool = False,
    ) -> None:
        options = {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay}
        super().__init__(
            params, options | {"maximize": maximize, "contiguous_params": contiguous_params}
        )

    def _validate(self, group: ParamGroup) -> None:
        require_not_negative(group, "lr", "rho", "eps", "weight_decay")
        if group["rho"] > 1:
            raise ValueError(f"rho must be at most 1, but got {group['rho']}")

    def _rule(self, group: ParamGroup) -> Rule:
        return Rule(
            ops.adadelta,
            state=("square_avgs", "acc_deltas"),
            data=(group["lr"], group["rho"], group["eps"], group["weight_decay"]),
            static={"maximize": group["maximize"]},
        )
