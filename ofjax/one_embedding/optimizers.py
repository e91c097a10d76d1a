"""The optimizers that OneFlow has for its tables. SGD, Adam and their kin work on them too."""

from collections.abc import Sequence

from ofjax import optim
from ofjax._tensor import Tensor
from ofjax.functions.creation import full_like
from ofjax.one_embedding.embedding import Embedding
from ofjax.one_embedding.table import LAST_STEP
from ofjax.optim.optimizer import ParamGroup, Params, Rule, require_not_negative
from ofjax_ops import optim as ops


class Ftrl(optim.Optimizer):
    """Follow the regularized leader, whose penalty `lambda1` sets small weights to exactly zero.

    As in OneFlow, a rate is divided by the sum of the squared gradients to the power `lr_power`
    itself, plus `beta`. So the paper's schedule is `lr_power=0.5`, and not the default.

    >>> w = flow.ones(2, requires_grad=True)
    >>> (w * flow.tensor([0.1, 5.0])).sum().backward()
    >>> flow.one_embedding.Ftrl([w], lr=10, lr_power=0.5, lambda1=1).step()
    >>> (w == 0).tolist()
    [True, False]
    """

    _takes_rows = True

    def __init__(
        self,
        params: Params,
        lr: float = 0.001,
        weight_decay: float = 0.0,
        lr_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        lambda1: float = 0.0,
        lambda2: float = 0.0,
        beta: float = 0.0,
    ) -> None:
        options = {"lr": lr, "weight_decay": weight_decay, "lr_power": lr_power, "beta": beta}
        options |= {"initial_accumulator_value": initial_accumulator_value}
        super().__init__(params, options | {"lambda1": lambda1, "lambda2": lambda2})

    def _validate(self, group: ParamGroup) -> None:
        require_not_negative(group, "lr", "weight_decay", "initial_accumulator_value")

    def _initial(self, name: str, param: Tensor, group: ParamGroup) -> Tensor:
        if name == "accumulator_value":
            return full_like(param, group["initial_accumulator_value"])
        return super()._initial(name, param, group)

    def _rule(self, group: ParamGroup) -> Rule:
        names = "lr", "lr_power", "lambda1", "lambda2", "beta", "weight_decay"
        return Rule(ops.ftrl, ("accumulator_value", "z"), tuple(group[n] for n in names), {})


class SmartDecayAdam(optim.Adam):
    """Adam that makes up for the steps in which an `Embedding`'s row was not used.

    A row also keeps the number of its last step, so its store needs a `storage_dim` of three rows
    and 8 bytes, rounded up to 8 bytes. As in OneFlow, rows get no bias correction. Ordinary
    parameters are updated as by `Adam`.
    """

    def _table_rule(self, group: ParamGroup) -> Rule:
        if group["amsgrad"] or group["maximize"]:
            raise ValueError("SmartDecayAdam cannot update a table with amsgrad or maximize")
        data = group["lr"], *group["betas"], group["eps"], group["weight_decay"]
        state = "exp_avg", "exp_avg_sq", LAST_STEP
        return Rule(ops.smart_decay_adam, state, (*data, self.state["step"] + 1), {})


def Optimizer(optimizer: optim.Optimizer, embeddings: Sequence[Embedding]) -> optim.Optimizer:
    """Make sure that an optimizer will update these embeddings, and return it.

    OneFlow needs this wrapper in eager mode. Here an optimizer's own `step` updates them.
    """
    if not optimizer.support_sparse:
        raise NotImplementedError(f"{type(optimizer).__name__} cannot update an embedding's rows")
    trained = set(optimizer._all_parameters())
    if missing := [each.embedding_name for each in embeddings if each.shadow not in trained]:
        raise ValueError(f"the optimizer lacks the parameters of the embeddings {missing}")
    return optimizer
