"""Stochastic gradient descent."""

from ofjax.optim.optimizer import Optimizer, ParamGroup, Params, Rule, require_not_negative
from ofjax_ops import optim as ops


class SGD(Optimizer):
    """Gradient descent, with optional momentum. As in OneFlow, dampening applies from step one.

    >>> w = flow.ones(1, requires_grad=True)
    >>> optimizer = flow.optim.SGD([w], lr=0.25)
    >>> (w * w).sum().backward()
    >>> optimizer.step()
    >>> w.tolist()
    [0.5]
    """

    def __init__(
        self,
        params: Params,
        lr: float = 0.001,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        maximize: bool = False,
        contiguous_params: bool = False,
        fused: bool = False,
    ) -> None:
        options = {"lr": lr, "momentum": momentum, "dampening": dampening}
        options |= {"weight_decay": weight_decay, "nesterov": nesterov, "maximize": maximize}
        super().__init__(params, options | {"contiguous_params": contiguous_params, "fused": fused})

    def _validate(self, group: ParamGroup) -> None:
        require_not_negative(group, "lr", "momentum", "weight_decay")

    def _rule(self, group: ParamGroup) -> Rule:
        # A momentum that is cycled may pass through zero.
        has_momentum = group["momentum"] or "max_momentum" in group
        return Rule(
            ops.sgd,
            state=("momentum_buf",) if has_momentum else (),
            data=(group["lr"], group["momentum"], group["dampening"], group["weight_decay"]),
            static={"nesterov": group["nesterov"], "maximize": group["maximize"]},
        )
