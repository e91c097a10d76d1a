"""Two older methods that PyTorch has. As there, each parameter counts its own steps."""

from ofjax._tensor import Tensor
from ofjax.core.dtype import float64
from ofjax.functions.creation import full, full_like
from ofjax.optim.optimizer import Optimizer, ParamGroup, Params, Rule, require_not_negative
from ofjax_ops import optim as ops


class Rprop(Optimizer):
    """Moves each element against the sign of its gradient, by a step of its own.

    That step starts at `lr`, and stays within `step_sizes`. It is multiplied by the first of the
    `etas` when the sign changes, and by the second while it holds.
    """

    _pytorch_options = ("lr", "etas", "step_sizes")

    def __init__(
        self,
        params: Params,
        lr: float = 0.01,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        maximize: bool = False,
    ) -> None:
        options = {"lr": lr, "etas": etas, "step_sizes": step_sizes, "maximize": maximize}
        super().__init__(params, options)

    def _validate(self, group: ParamGroup) -> None:
        require_not_negative(group, "lr")
        if not 0 < group["etas"][0] < 1 < group["etas"][1]:
            raise ValueError(f"etas must be one in (0, 1) and one above, but got {group['etas']}")

    def _initial(self, name: str, param: Tensor, group: ParamGroup) -> Tensor:
        if name == "step_size":
            return full_like(param, group["lr"])
        return super()._initial(name, param, group)

    def _rule(self, group: ParamGroup) -> Rule:
        data = *group["etas"], *group["step_sizes"]
        rule = Rule(ops.rprop, ("prev", "step_size"), data, {"maximize": group["maximize"]})
        return rule.counted(takes_step=False)


class ASGD(Optimizer):
    """Gradient descent at a falling rate. The state "ax" averages the parameter from step `t0`."""

    _pytorch_options = ("lr", "lambd", "alpha", "t0", "weight_decay")

    def __init__(
        self,
        params: Params,
        lr: float = 0.01,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
    ) -> None:
        options = {"lr": lr, "lambd": lambd, "alpha": alpha, "t0": t0}
        super().__init__(params, options | {"weight_decay": weight_decay, "maximize": maximize})

    def _validate(self, group: ParamGroup) -> None:
        require_not_negative(group, "lr", "weight_decay")

    def _initial(self, name: str, param: Tensor, group: ParamGroup) -> Tensor:
        if name in ("eta", "mu"):
            start = group["lr"] if name == "eta" else 1
            return full((), start, dtype=float64, device=param._place.whole)
        return super()._initial(name, param, group)

    def _rule(self, group: ParamGroup) -> Rule:
        data = tuple(group[name] for name in self._pytorch_options)
        return Rule(ops.asgd, ("eta", "mu", "ax"), data, {"maximize": group["maximize"]}).counted()
