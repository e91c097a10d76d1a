"""The base class of optimizers. It owns groups, state and write-back; a subclass names a rule."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

from ofjax._tensor import Tensor
from ofjax.core.autodiff.grad_mode import enable_grad
from ofjax.core.autodiff.row_gradients import RowGradient, rows_in
from ofjax.core.context import context
from ofjax.core.dispatch.dispatcher import run, value_of
from ofjax.core.dispatch.queueing import cut
from ofjax.core.dtype import float64
from ofjax.core.hooks import RemovableHandle
from ofjax.core.staging.capture import Feed, numbers_for
from ofjax.core.tensor.base import by_placement, wrap
from ofjax.core.tensor.mutation import write, write_all
from ofjax.engine.cluster import world
from ofjax.engine.queue import LOCK
from ofjax.engine.signals import HeldSignals
from ofjax.engine.value import Scalar, Value, Zeros
from ofjax.functions.creation import as_tensor, full
from ofjax.functions.global_tensors import placed
from ofjax.functions.gradients import clear_grads
from ofjax.optim.clipping import clip_grad_norm_
from ofjax.optim.overlap import in_rounds
from ofjax.optim.saved_groups import (
    FOLLOWS_PYTORCH,
    flattened,
    is_from_pytorch,
    options_from_pytorch,
    require_saved,
)
from ofjax.optim.sparse import used_rows
from ofjax.optim.step_hooks import add_hook, hooks_of, runs_hooks
from ofjax_ops import optim as ops

Params = Iterable[Tensor] | Iterable[dict[str, Any]]
Writes = list[tuple[Tensor, Value]]

# Options that say how a loaded state goes on. The next load must not inherit them.
_SET_BY_LOADING = {FOLLOWS_PYTORCH, "decoupled_weight_decay"}

# The parameters that one op updates. An op is traced and compiled whole, and equal ones only once.
_PER_OP = 64

required = NotImplemented
"""As the default of an option, says that each group must give its own value."""


class Rule(NamedTuple):
    """How a group is updated.

    Attributes:
        function: A pure rule from `ofjax_ops.optim`.
        state: The names of the tensors that it keeps for each parameter.
        data: Its hyperparameters, in order: whatever a schedule may change.
        static: Its keyword arguments.
    """

    function: Callable[..., Any]
    state: tuple[str, ...]
    data: tuple[float, ...]
    static: dict[str, Any]

    def counted(self, takes_step: bool = True) -> Rule:
        """This rule, with a count of each parameter's own steps, perhaps taken after its data."""
        static = self.static | {"inner": self.function, "takes_step": takes_step}
        return Rule(ops.counted, ("step", *self.state), self.data, static)


class ParamGroup(dict[str, Any]):
    """Parameters, under "params", and the options that apply to them."""

    @property
    def parameters(self) -> list[Tensor]:
        """The same as `group["params"]`."""
        return self["params"]

    @property
    def options(self) -> ParamGroup:
        """The group itself."""
        return self

    contiguous_parameters = _parameters = parameters
    _options = options


class Optimizer:
    """Updates parameters from their gradients.

    `parameters` are tensors, or groups: dicts with "params" and any options that differ from
    `options`. A group with "clip_grad_max_norm" is clipped by `clip_grad`, in the norm
    "clip_grad_norm_type". A subclass may define `step` itself, but then no Graph can use it.

    Attributes:
        state: A dict of tensors for each parameter, and under "step" the number of steps taken.
    """

    # The options by which a group is known as that of PyTorch's class of this kind. With none, a
    # state from PyTorch loads as it is.
    _pytorch_options: ClassVar[tuple[str, ...]] = ()
    # PyTorch's names for a parameter's state, where they are not OneFlow's.
    _pytorch_names: ClassVar[Mapping[str, str]] = {}
    # Whether its rule treats each element by itself, and so can be applied to some rows alone.
    _takes_rows: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if (step := runs_hooks(cls.step)) is not cls.step:
            cls.step = step  # type: ignore[method-assign]

    def __init__(self, parameters: Params, options: dict[str, Any]) -> None:
        if isinstance(parameters, Tensor):
            raise TypeError("an optimizer takes an iterable of tensors or of dicts, not one tensor")
        self.defaults = dict(options)
        self.state = self._empty_state()
        self.param_groups: list[ParamGroup] = []
        items: list[Any] = list(parameters)
        if not items:
            raise ValueError("optimizer got an empty parameter list")
        for group in items if isinstance(items[0], dict) else [{"params": items}]:
            self.add_param_group(group)

    @property
    def _state(self) -> dict[Any, Any]:
        """OneFlow 0.9's name for `state`, which subclasses written for it use."""
        return self.state

    @property
    def _default_options(self) -> dict[str, Any]:
        """OneFlow 0.9's name for `defaults`."""
        return self.defaults

    @property
    def support_sparse(self) -> bool:
        """Whether it takes sparse gradients, and then updates only the rows that they list."""
        return self._takes_rows

    @staticmethod
    def _empty_state() -> dict[Any, Any]:
        return defaultdict(dict, step=0)

    def add_param_group(self, param_group: dict[str, Any]) -> ParamGroup:
        """Add parameters, with options of their own."""
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError(
                "parameters must be in an order that is the same on every run, not a set"
            )
        params = [given] if isinstance(given, Tensor) else list(given)
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"an optimizer takes tensors, but got a {type(param).__name__}")
            if not param.is_leaf:
                raise ValueError(f"can't optimize a non-leaf tensor, of shape {tuple(param.shape)}")
        if not set(self._all_parameters()).isdisjoint(params):
            raise ValueError("some parameters appear in more than one parameter group")
        group = ParamGroup({**self.defaults, **param_group, "params": list(dict.fromkeys(params))})
        if missing := [name for name, value in group.items() if value is required]:
            raise ValueError(f"a parameter group lacks the required options {missing}")
        self._validate(group)
        self.param_groups.append(group)
        return group

    def _all_parameters(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    def _validate(self, group: ParamGroup) -> None:
        """Refuse bad options."""

    def _rule(self, group: ParamGroup) -> Rule:
        raise NotImplementedError(f"{type(self).__name__} does not define step")

    def _table_rule(self, group: ParamGroup) -> Rule:
        """The rule for an external table."""
        return self._rule(group)

    def _follows_pytorch(self, group: ParamGroup) -> bool:
        return bool(group.get(FOLLOWS_PYTORCH))

    def _with_step(self, rule: Rule, group: ParamGroup) -> Rule:
        """The rule, given the number of the step: the optimizer's, or else each parameter's."""
        if self._follows_pytorch(group):
            return rule.counted()
        return Rule(rule.function, rule.state, (*rule.data, self.state["step"] + 1), rule.static)

    def _initial(self, name: str, param: Tensor, group: ParamGroup) -> Tensor:
        """What the rule's state of this name starts as."""
        if name == "step":
            return full((), 0, dtype=float64, device=param._place.whole)
        return wrap(Zeros(param._spec))

    def register_step_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` before each step. It may return other arguments."""
        return add_hook(self, "before_step", hook)

    def register_step_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` after each step."""
        return add_hook(self, "after_step", hook)

    @runs_hooks
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient.

        A `closure` is called first, to compute the gradients, and its result is returned.
        """
        if context.capture is not None:
            raise RuntimeError("a Graph steps its optimizers itself: use add_optimizer, not step()")
        result = None if closure is None else enable_grad()(closure)()
        with LOCK, HeldSignals():
            self._update(write_all)
            # Replicas must round alike, whatever else their ranks have run.
            if world.WORLD_SIZE > 1:
                context.queue.executor = "fused"
            cut(ends_step=True)
            if self._takes_rows:
                self._update_tables(lambda param: rows_in(param._grad))
            self._count_step()
        return result

    def _count_step(self) -> None:
        self.state["step"] += 1

    def _update_tables(self, gradient_of: Callable[[Tensor], RowGradient | None]) -> None:
        """Update the external tables, on the host. As in OneFlow, that uses their gradients up."""
        for group in self.param_groups:
            for param in group["params"]:
                if (gradient := gradient_of(param)) and gradient.table and gradient.parts:
                    rule = self._table_rule(group)
                    initial = [self._initial(name, param, group).item() for name in rule.state]
                    gradient.table.update(gradient, rule, initial)
                    gradient.clear()

    def _update(self, commit: Callable[[Writes], None]) -> None:
        """Record the update, and hand its writes to `commit`.

        Parameters that share elements take turns, so that each starts from the other's result.
        """
        if context.capture is not None and any(
            hooks_of(self, event) for event in ("before_step", "after_step")
        ):
            raise RuntimeError(f"a Graph cannot run the step hooks of {type(self).__name__}")
        due = [[p for p in group["params"] if p._grad is not None] for group in self.param_groups]
        rounds = in_rounds([p for params in due for p in params])
        if len(rounds) == 1:
            commit(self._writes(due))
            return
        undo: Writes = []
        try:
            for now in map(set, rounds):
                writes = self._writes([[p for p in params if p in now] for params in due])
                undo += [(target, value_of(target)) for target, _ in writes]
                commit(writes)
        except BaseException:
            for target, old in reversed(undo):
                write(target, old)
            raise

    def _writes(self, due: list[list[Tensor]]) -> Writes:
        """Record ops for each group's due parameters in each place, and return their writes."""
        writes: Writes = []
        for group, members in zip(self.param_groups, due):
            rule = self._rule(group)
            dense = []
            for param in members:
                if (gradient := rows_in(param._grad)) is None:
                    dense.append(param)
                elif gradient.parts:
                    writes += self._row_writes(param, gradient, group)
            placed_alike = by_placement(dense).values()
            for params in [
                s[i : i + _PER_OP] for s in placed_alike for i in range(0, len(s), _PER_OP)
            ]:
                rows = [(p, p.grad, *self._state_of(p, group, rule.state)) for p in params]
                data = self._numbers(group, rule)
                values = [value_of(tensor) for row in rows for tensor in row]
                static: dict[str, Any] = {
                    "rule": rule.function,
                    "count": len(rows),
                    "width": len(rows[0]),
                }
                results = run(ops.update, *values, *data, **static, **rule.static)
                writes += zip([t for param, _, *state in rows for t in (param, *state)], results)
        return writes

    def _require_rows_taken(self, gradient: RowGradient | None) -> None:
        if gradient is not None and not self._takes_rows:
            owner = gradient.table or f"a parameter of shape {gradient.value.spec.shape}"
            raise RuntimeError(
                f"{type(self).__name__} cannot take the sparse gradient of {owner}. Use SGD, Adam, "
                "AdamW, Adagrad, RMSprop or Adadelta for it."
            )

    def _row_writes(self, param: Tensor, gradient: RowGradient, group: ParamGroup) -> Writes:
        """Those for a sparse gradient. An external table has none, as it is updated afterwards."""
        self._require_rows_taken(gradient)
        if gradient.table is not None:
            gradient.table.require_room(self._table_rule(group))
            return []
        rule = self._rule(group)
        rows, grad, *state = used_rows(param, gradient, self._state_of(param, group, rule.state))
        operands = *map(value_of, (rows, grad, *state)), *self._numbers(group, rule)
        static = {"rule": rule.function, "width": 2 + len(state), **rule.static}
        return list(zip((rows, *state), run(ops.update_rows, *operands, **static)))

    def _numbers(self, group: ParamGroup, rule: Rule) -> Sequence[Scalar | Value]:
        """The rule's hyperparameters. A Graph fetches them anew for each call."""
        if context.capture is None:
            return list(map(float, rule.data))
        return numbers_for([Feed(partial(self._hyperparameters, group), float, len(rule.data))])

    def _hyperparameters(self, group: ParamGroup) -> tuple[float, ...]:
        return self._rule(group).data

    def _state_of(self, param: Tensor, group: ParamGroup, names: tuple[str, ...]) -> list[Tensor]:
        state = self.state[param]
        for name in names:
            if name not in state:
                state[name] = self._initial(name, param, group)
        return [state[name] for name in names]

    def clip_grad(self, error_if_nonfinite: bool = False) -> None:
        """Clip each group that has "clip_grad_max_norm", by the norm of that group alone."""
        for group in self.param_groups:
            if (max_norm := group.get("clip_grad_max_norm")) is not None:
                norm_type = group.get("clip_grad_norm_type", 2.0)
                clip_grad_norm_(group["params"], max_norm, norm_type, False, error_if_nonfinite)

    def zero_grad(self, set_to_none: bool = False) -> None:
        """Fill each gradient with zeros, or drop it, so that `step` passes over its parameter."""
        clear_grads(self._all_parameters(), set_to_none)

    def state_dict(self) -> dict[str, Any]:
        """The state and the groups, with each parameter replaced by its number."""
        numbers = {param: number for number, param in enumerate(self._all_parameters())}
        state = {numbers.get(key, key): copy.copy(value) for key, value in self.state.items()}
        groups = [{**g, "params": [numbers[p] for p in g["params"]]} for g in self.param_groups]
        return {"state": state, "param_groups": groups}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take over a copy of the state and the options from `state_dict()`, or from PyTorch's.

        Where PyTorch's formulas differ, a group that it saved gets the option "follows_pytorch",
        and goes on by them. If the state is refused, nothing changes.
        """
        saved = copy.deepcopy(state_dict)
        groups = [self._options_in(group) for group in saved["param_groups"]]
        sizes = [[len(g["params"]) for g in some] for some in (groups, self.param_groups)]
        if sizes[0] != sizes[1]:
            raise ValueError(
                f"the state dict has groups of {sizes[0]} parameters, but the optimizer {sizes[1]}"
            )
        if self._pytorch_options and is_from_pytorch(saved):
            groups = self._translate(groups, saved["state"])
        state = self._empty_state()
        for own, group in zip(self.param_groups, groups):
            for param, number in zip(own["params"], group.pop("params")):
                if (items := saved["state"].pop(number, None)) is not None:
                    state[param] = self._fitted(items, param, ParamGroup(own | group))
        state.update(saved["state"])
        self.state = state
        for own, group in zip(self.param_groups, groups):
            for option in _SET_BY_LOADING - self.defaults.keys():
                own.pop(option, None)
            own.update(group)

    def _options_in(self, saved_group: dict[str, Any]) -> dict[str, Any]:
        """The options to take over from a saved group."""
        return flattened(saved_group)

    def _translate(self, groups: list[dict[str, Any]], state: dict) -> list[dict[str, Any]]:
        """Change PyTorch's state into this optimizer's, and return its groups."""
        groups = [options_from_pytorch(group, self.defaults) for group in groups]
        counts = {n: int(state.get(n, {}).get("step", 0)) for g in groups for n in g["params"]}
        state["step"] = max(counts.values(), default=0)
        for own, group in zip(self.param_groups, groups):
            require_saved(self, group, self._pytorch_options)
            is_behind = any(counts[number] < state["step"] for number in group["params"])
            group[FOLLOWS_PYTORCH] = self._differs_from_pytorch(group, is_behind)
            names = self._state_names(ParamGroup(own | group))
            for number in filter(state.__contains__, group["params"]):
                items = state[number]
                for theirs, ours in self._pytorch_names.items():
                    if (item := items.pop(theirs, None)) is not None:
                        items[ours] = item
                if counts[number]:
                    require_saved(self, items, names)
                if "step" not in names:
                    items.pop("step", None)
        return groups

    def _differs_from_pytorch(self, group: dict[str, Any], is_behind: bool) -> bool:
        """Whether OneFlow's formulas would take a group that PyTorch saved on another course.

        It `is_behind` if one of its parameters has taken fewer steps than the optimizer.
        """
        return False

    def _state_names(self, group: ParamGroup) -> tuple[str, ...]:
        return () if type(self)._rule is Optimizer._rule else self._rule(group).state

    def _fitted(self, items: Any, param: Tensor, group: ParamGroup) -> Any:
        """A parameter's saved state, on its device, and in the form that the rule needs."""
        items = _moved(items, param)
        for name in self._state_names(group):
            if name in items:
                model = self._initial(name, param, group)
                item = as_tensor(items[name], model.dtype)
                if item.shape != model.shape:
                    raise ValueError(
                        f"the state dict has {name!r} of shape {tuple(item.shape)} for a "
                        f"parameter of shape {tuple(param.shape)}"
                    )
                items[name] = placed(item, model._place).clone()  # Saved ones may be tied.
        return items

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)  # Subclasses written for PyTorch extend this.


def _moved(item: Any, param: Tensor) -> Any:
    if isinstance(item, Tensor):
        return placed(item, param._place if item._shape == param._shape else param._place.whole)
    if type(item) is dict:
        return {key: _moved(value, param) for key, value in item.items()}
    if type(item) in (list, tuple):
        return type(item)(_moved(value, param) for value in item)
    return item


def require_not_negative(group: ParamGroup, *names: str) -> None:
    """Refuse a group in which one of these options is negative."""
    for name in names:
        if isinstance(group[name], str) or not group[name] >= 0:
            raise ValueError(f"{name} must be a number of at least 0, but got {group[name]!r}")
