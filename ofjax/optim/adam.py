"""OneFlow's optimizers that keep two moments of the gradient: Adam, AdamW and LAMB."""

from typing import Any, ClassVar

from ofjax.optim.optimizer import Optimizer, ParamGroup, Params, Rule, require_not_negative
from ofjax_ops import optim as ops


class MomentOptimizer(Optimizer):
    """An optimizer whose running averages fade at the two rates "betas"."""

    _pytorch_options: ClassVar[tuple[str, ...]] = ("lr", "betas", "eps", "weight_decay")

    def _validate(self, group: ParamGroup) -> None:
        require_not_negative(group, "lr", "eps", "weight_decay")
        if len(group["betas"]) != 2 or not all(0 <= beta < 1 for beta in group["betas"]):
            raise ValueError(f"betas must be two numbers in [0, 1), but got {group['betas']}")


class Adam(MomentOptimizer):
    """Steps scaled by running moments of the gradient, to which weight decay is added.

    As in OneFlow, bias correction counts the optimizer's steps, and not each parameter's.
    """

    _decouples_decay: ClassVar[bool] = False
    _takes_rows = True
    _pytorch_options = (*MomentOptimizer._pytorch_options, "amsgrad")

    def __init__(
        self,
        params: Params,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        do_bias_correction: bool = True,
        contiguous_params: bool = False,
        fused: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        options: dict[str, Any] = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
        }
        options |= {
            "amsgrad": amsgrad,
            "do_bias_correction": do_bias_correction,
            "maximize": maximize,
        }
        super().__init__(params, options | {"contiguous_params": contiguous_params, "fused": fused})

    def _rule(self, group: ParamGroup) -> Rule:
        rule = Rule(
            ops.adam,
            state=("exp_avg", "exp_avg_sq", "max_exp_avg_sq")[: 3 if group["amsgrad"] else 2],
            data=(group["lr"], *group["betas"], group["eps"], group["weight_decay"]),
            static={
                "decoupled_decay": self._decouples_decay
                or group.get("decoupled_weight_decay", False),
                "bias_correction": group.get("do_bias_correction", True),
                "maximize": group["maximize"],
            },
        )
        return self._with_step(rule, group)

    def _differs_from_pytorch(self, group: dict[str, Any], is_behind: bool) -> bool:
        return is_behind


class AdamW(Adam):
    """Adam whose weight decay shrinks the parameter directly. As in OneFlow, it is 0 by default."""

    _decouples_decay = True

    def _translate(self, groups: list[dict[str, Any]], state: dict) -> list[dict[str, Any]]:
        for group in groups:
            if not group.pop("decoupled_weight_decay", True) and group.get("weight_decay"):
                raise ValueError(
                    "the state dict has decoupled_weight_decay=False with weight_decay="
                    f"{group['weight_decay']}, but AdamW always decouples it. Load it into Adam."
                )
        return super()._translate(groups, state)


class LAMB(MomentOptimizer):
    """Adam for large batches: each tensor moves by `lr` times its own norm.

    Weight decay is added to that move with `adam_w_mode`, and otherwise to the gradient.

    >>> w = flow.tensor([300.0], requires_grad=True)
    >>> w.sum().backward()
    >>> flow.optim.LAMB([w], lr=0.1).step()
    >>> round(w.item())
    270
    """

    # PyTorch has no LAMB, and the libraries that add one use other formulas.
    _pytorch_options = (*MomentOptimizer._pytorch_options, "adam_w_mode")

    def __init__(
        self,
        params: Params,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        adam_w_mode: bool = True,
        do_bias_correction: bool = True,
        amsgrad: bool = False,
        contiguous_params: bool = False,
    ) -> None:
        options = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        options |= {"adam_w_mode": adam_w_mode, "do_bias_correction": do_bias_correction}
        super().__init__(
            params, options | {"amsgrad": amsgrad, "contiguous_params": contiguous_params}
        )

    def _validate(self, group: ParamGroup) -> None:
        super()._validate(group)
        if group["amsgrad"]:
            raise RuntimeError("LAMB has no AMSGrad form, so amsgrad must be False")

    def _rule(self, group: ParamGroup) -> Rule:
        rule = Rule(
            ops.lamb,
            state=("exp_avg", "exp_avg_sq"),
            data=(group["lr"], *group["betas"], group["eps"], group["weight_decay"]),
            static={
                "decoupled_decay": group["adam_w_mode"],
                "bias_correction": group["do_bias_correction"],
            },
        )
        return self._with_step(rule, group)
