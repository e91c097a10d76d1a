"""The base class of schedules, and the checks and curves that they share."""

from __future__ import annotations

import inspect
import math
from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar

from ofjax.optim.optimizer import Optimizer
from ofjax.optim.saved_groups import as_numbers, require_saved

T = TypeVar("T")

_PYTORCH_BOOKKEEPING = ("_step_count", "_get_lr_called_within_step", "_is_initial", "verbose")


class LRScheduler:
    """Sets each group's "lr" at construction, and at every `step`. Subclasses define `get_lr`.

    To resume, pass the `last_step` that was finished, with an optimizer whose state is loaded.

    Attributes:
        follows_pytorch: Whether the state that was loaded came from PyTorch. Each step then goes
            on from the group's current rate, if PyTorch's scheduler of this name does.
    """

    follows_pytorch = False
    # The entries by which a state is known as that of PyTorch's class of this kind.
    _pytorch_settings: ClassVar[tuple[str, ...]] = ()
    _functions: ClassVar[str] = "lr_lambdas"  # The attribute that lists the user's functions.

    def __init__(self, optimizer: Optimizer, last_step: int = -1, verbose: bool = False) -> None:
        require_optimizer(optimizer)
        for number, group in enumerate(optimizer.param_groups):
            if last_step != -1 and "initial_lr" not in group:
                raise KeyError(f"resuming needs 'initial_lr' in param_groups[{number}]")
            group.setdefault("initial_lr", group["lr"])
        self.optimizer, self.last_step, self.verbose = optimizer, last_step, verbose
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self.step()

    def get_lr(self, base_lr: float, step: int) -> float:
        """The rate after `step` steps, for a group that started at `base_lr`."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr")

    def _rate(self, group: int, base_lr: float, step: int) -> float:
        return self.get_lr(base_lr, step)

    def _pytorch_rate(self, group: int, current: float, step: int) -> float:
        """The rate that PyTorch gives for a step, where the step before left it at `current`."""
        return self._rate(group, self.base_lrs[group], step)

    def step(self) -> None:
        """Move on by one step."""
        self.last_step += 1
        rule, starts = self._rate, self.base_lrs
        if self.follows_pytorch and self.last_step:
            groups = self.optimizer.param_groups[: len(starts)]
            rule, starts = self._pytorch_rate, [group["lr"] for group in groups]  # type: ignore[assignment]
        self.update_lrs([rule(i, lr, self.last_step) for i, lr in enumerate(starts)])

    def update_lrs(self, lrs: Sequence[float]) -> None:
        """Give each group its rate."""
        self._last_lr = list(lrs)
        for number, (group, lr) in enumerate(zip(self.optimizer.param_groups, lrs)):
            group["lr"] = lr
            if self.verbose:
                self.print_lr(number, lr)

    def print_lr(self, group: int, lr: float) -> None:
        """Announce a group's new rate, as `verbose` does."""
        print(f"Step {self.last_step}: the learning rate of group {group} is {lr:.4e}.")

    def get_last_lr(self) -> list[float]:
        """The rates that were last set."""
        return self._last_lr

    def _nested(self) -> Sequence[LRScheduler]:
        return getattr(self, "schedulers", ())

    def state_dict(self) -> dict[str, Any]:
        """The position and the settings, without the optimizer."""
        state = {name: value for name, value in vars(self).items() if name != "optimizer"}
        if self._nested():
            state["schedulers"] = [scheduler.state_dict() for scheduler in self._nested()]
        if self._functions in state:  # Code is not saved, but a callable object's attributes are.
            state[self._functions] = [_attributes(f) for f in state[self._functions]]
        return state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Go on from `state_dict()`, or from PyTorch's. If that is refused, nothing changes.

        The groups get the rates that they had then, unless their rates have been set from
        elsewhere, as by loading the optimizer's state or by another scheduler.
        """
        is_in_charge = self._last_lr == [group["lr"] for group in self.optimizer.param_groups]
        state = dict(state_dict)
        if is_from_pytorch(state):
            self._translate(state)
        vars(self).pop("follows_pytorch", None)
        # From the end, because OneFlow saves a warm-up as one more scheduler at the front.
        for scheduler, saved in zip(self._nested()[::-1], state.pop("schedulers", ())[::-1]):
            scheduler.load_state_dict(saved)
        self._take_over(state)
        if "last_step" in state and "_last_lr" not in state:  # Older PyTorch does not save them.
            self._last_lr = [
                self._rate(i, lr, self.last_step) for i, lr in enumerate(self.base_lrs)
            ]
        if is_in_charge:
            self._resume()

    def _take_over(self, state: dict[str, Any]) -> None:
        """Set the attributes, and those of the user's callable objects."""
        for function, saved in zip(
            vars(self).get(self._functions, ()), state.pop(self._functions, ())
        ):
            if saved:
                vars(function).update(saved)
        vars(self).update(state)

    def _translate(self, state: dict[str, Any]) -> None:
        """Change PyTorch's state into this scheduler's, and nothing else."""
        require_saved(self, state, (*self._pytorch_settings, "last_epoch", "base_lrs"))
        for name in filter(state.__contains__, ("base_lrs", "_last_lr")):
            state[name] = as_numbers(state[name])
            require_one_for_each_group(self.optimizer, name, state[name])
        if (step := state.pop("last_epoch")) != int(step):
            raise ValueError(f"the state has last_epoch={step}, but a scheduler takes whole steps")
        state.update(last_step=int(step), follows_pytorch=True)
        for name in _PYTORCH_BOOKKEEPING:
            state.pop(name, None)

    def _resume(self) -> None:
        self.update_lrs(self._last_lr)


class Decay(LRScheduler):
    """A formula that PyTorch applies as a change to the current rate, towards `_floor()`."""

    def _floor(self) -> float:
        return 0.0

    def _pytorch_rate(self, group: int, current: float, step: int) -> float:
        base_lr, floor = self.base_lrs[group], self._floor()
        now = self._rate(group, base_lr, step)
        if step == 0:
            return now
        before = self._rate(group, base_lr, step - 1)
        if before == floor:
            return current + (now - before)
        return floor + (current - floor) * ((now - floor) / (before - floor))


def is_from_pytorch(state: dict[str, Any]) -> bool:
    """Whether a scheduler's state has PyTorch's names for its position, and not OneFlow's."""
    return "last_step" not in state and ("last_epoch" in state or "_schedulers" in state)


def require_one_for_each_group(optimizer: Optimizer, name: str, values: Sequence[Any]) -> None:
    """Refuse a list that is longer or shorter than the optimizer's groups."""
    if len(values) != (count := len(optimizer.param_groups)):
        raise ValueError(f"got {len(values)} values of {name} for {count} parameter groups")


def _attributes(function: Any) -> dict[str, Any] | None:
    return None if inspect.isroutine(function) else dict(getattr(function, "__dict__", {}))


def require_optimizer(optimizer: Optimizer) -> None:
    """Refuse anything but an optimizer."""
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"a scheduler needs an Optimizer, but got {type(optimizer).__name__}")


def require_positive(**counts: float) -> None:
    """Refuse any of these arguments that is not above zero."""
    for name, count in counts.items():
        if count <= 0:
            raise ValueError(f"{name} must be positive, but got {count}")


def per_group(optimizer: Optimizer, name: str, given: T | Sequence[T]) -> list[T]:
    """An argument that is one value for all the groups, or one for each, as one for each."""
    require_optimizer(optimizer)
    count = len(optimizer.param_groups)
    values = list(given) if isinstance(given, Sequence) else [given] * count
    require_one_for_each_group(optimizer, name, values)
    return values


def half_cosine(start: float, end: float, fraction: float) -> float:
    """The point at a fraction of the way from `start` to `end`, along half a cosine."""
    return end + (start - end) * (1 + math.cos(math.pi * fraction)) / 2


def line(start: float, end: float, fraction: float) -> float:
    """The point at a fraction of the way from `start` to `end`."""
    return start + (end - start) * fraction


ANNEALINGS = {"cos": half_cosine, "linear": line}


def require_strategy(anneal_strategy: str) -> None:
    """Refuse a name that is not among `ANNEALINGS`."""
    if anneal_strategy not in ANNEALINGS:
        raise ValueError(f"anneal_strategy must be 'cos' or 'linear', not {anneal_strategy!r}")
