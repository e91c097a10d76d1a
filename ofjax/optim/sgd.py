"""Stochastic gradient descent."""

from typing import Any, ClassVar

from ofjax._tensor import Tensor
from ofjax.optim.optimizer import Optimizer, ParamGroup, Params, Rule, require_not_negative
from ofjax.optim.saved_groups import FOLLOWS_PYTORCH, is_from_oneflow
from ofjax_ops import optim as ops


class SGD(Optimizer):
    """Gradient descent, with optional momentum.

    As in OneFlow, dampening applies from step one, and `maximize` reverses weight decay too.

    >>> w = flow.ones(1, requires_grad=True)
    >>> optimizer = flow.optim.SGD([w], lr=0.25)
    >>> (w * w).sum().backward()
    >>> optimizer.step()
    >>> w.tolist()
    [0.5]
    """

    _pytorch_options = ("lr", "momentum", "dampening", "weight_decay", "nesterov")
    _takes_rows = True
    _pytorch_names: ClassVar = {"momentum_buffer": "momentum_buf"}
    _velocity: ClassVar[str] = "momentum_buf"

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
        options |= {"contiguous_params": contiguous_params, "fused": fused}
        super().__init__(params, options | {FOLLOWS_PYTORCH: False})

    def _validate(self, group: ParamGroup) -> None:
        require_not_negative(group, "lr", "momentum", "weight_decay")

    def _rule(self, group: ParamGroup) -> Rule:
        # A momentum that is cycled may pass through zero.
        has_momentum = group["momentum"] or "max_momentum" in group
        follows_pytorch = self._follows_pytorch(group)
        rule = Rule(
            ops.pytorch_sgd if follows_pytorch else ops.sgd,
            state=(self._velocity,) if has_momentum else (),
            data=(group["lr"], group["momentum"], group["dampening"], group["weight_decay"]),
            static={"nesterov": group["nesterov"], "maximize": group["maximize"]},
        )
        return rule.counted() if self._counts_steps(group) else rule

    def _counts_steps(self, group: ParamGroup) -> bool:
        return self._follows_pytorch(group)

    def _initial(self, name: str, param: Tensor, group: ParamGroup) -> Tensor:
        start = super()._initial(name, param, group)
        # PyTorch counts no steps here, but has a velocity only after the first.
        return (
            start + 1 if name == "step" and self._velocity in self.state.get(param, ()) else start
        )

    def _differs_from_pytorch(self, group: dict[str, Any], is_behind: bool) -> bool:
        return bool(group["maximize"] or group["dampening"])

    def _options_in(self, saved_group: dict[str, Any]) -> dict[str, Any]:
        options = super()._options_in(saved_group)
        # ofjax too has saved velocities with PyTorch's sign, in groups that lack this option.
        is_reversed = bool(options.get("maximize")) and not is_from_oneflow(saved_group)
        return {FOLLOWS_PYTORCH: is_reversed} | options

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:
            group.update(self._options_in(group))
