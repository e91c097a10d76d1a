"""Learning rate schedules.

As in OneFlow, a rate follows from the group's initial rate and the number of steps alone, so a
step overwrites a rate that was set by hand.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Sequence
from typing import Any

from ofjax.optim.optimizer import Optimizer
from ofjax.optim.plateau import ReduceLROnPlateau as ReduceLROnPlateau

Factor = Callable[[int], float]


class LRScheduler:
    """Sets each group's "lr" at construction, and at every `step`. Subclasses define `get_lr`.

    To resume, pass the `last_step` that was finished, with an optimizer whose state is loaded.
    """

    def __init__(self, optimizer: Optimizer, last_step: int = -1, verbose: bool = False) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a scheduler needs an Optimizer, but got {type(optimizer).__name__}")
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

    def step(self) -> None:
        """Move on by one step."""
        self.last_step += 1
        self.update_lrs([self._rate(i, lr, self.last_step) for i, lr in enumerate(self.base_lrs)])

    def update_lrs(self, lrs: Sequence[float]) -> None:
        """Give each group its rate."""
        self._last_lr = list(lrs)
        for number, (group, lr) in enumerate(zip(self.optimizer.param_groups, lrs)):
            group["lr"] = lr
            if self.verbose:
                print(f"Step {self.last_step}: the learning rate of group {number} is {lr:.4e}.")

    def get_last_lr(self) -> list[float]:
        """The rates that were last set."""
        return self._last_lr

    def _nested(self) -> Sequence[LRScheduler]:
        return getattr(self, "schedulers", ())

    def state_dict(self) -> dict[str, Any]:
        """The position and the settings, without the optimizer and any functions."""
        state = {k: v for k, v in vars(self).items() if k not in ("optimizer", "lr_lambdas")}
        if self._nested():
            state["schedulers"] = [scheduler.state_dict() for scheduler in self._nested()]
        return state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Go on from `state_dict()`, and give the groups the rates that they had then."""
        for scheduler, state in zip(self._nested(), state_dict.get("schedulers", ())):
            scheduler.load_state_dict(state)
        vars(self).update({k: v for k, v in state_dict.items() if k != "schedulers"})
        self.update_lrs(self._last_lr)


_LRScheduler = LRScheduler


def _require_positive(**counts: int) -> None:
    for name, count in counts.items():
        if count <= 0:
            raise ValueError(f"{name} must be positive, but got {count}")


def _half_cosine(start: float, end: float, fraction: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * fraction)) / 2


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` steps.

    >>> optimizer = flow.optim.SGD([flow.zeros(1, requires_grad=True)], lr=1.0)
    >>> schedule = flow.optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)
    >>> [schedule.step() or schedule.get_last_lr()[0] for _ in range(4)]
    [1.0, 0.5, 0.5, 0.25]
    """

    def __init__(
        self,
        optimizer: Optimizer,
        step_size: int,
        gamma: float = 0.1,
        last_step: int = -1,
        verbose: bool = False,
    ) -> None:
        _require_positive(step_size=step_size)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_step, verbose)

    def get_lr(self, base_lr: float, step: int) -> float:
        return base_lr * self.gamma ** (step // self.step_size)


class MultiStepLR(LRScheduler):
    """Multiplies the rate by `gamma` at each of the `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Sequence[int],
        gamma: float = 0.1,
        last_step: int = -1,
        verbose: bool = False,
    ) -> None:
        self.milestones, self.gamma = sorted(milestones), gamma
        super().__init__(optimizer, last_step, verbose)

    def get_lr(self, base_lr: float, step: int) -> float:
        return base_lr * self.gamma ** bisect.bisect_right(self.milestones, step)


class ExponentialLR(LRScheduler):
    """Multiplies the rate by `gamma` at every step."""

    def __init__(
        self, optimizer: Optimizer, gamma: float, last_step: int = -1, verbose: bool = False
    ) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_step, verbose)

    def get_lr(self, base_lr: float, step: int) -> float:
        return base_lr * self.gamma**step


class ConstantLR(LRScheduler):
    """Scales the rate by `factor` for the first `total_iters` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_step: int = -1,
        verbose: bool = False,
    ) -> None:
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_step, verbose)

    def get_lr(self, base_lr: float, step: int) -> float:
        return base_lr * self.factor if step < self.total_iters else base_lr


class LinearLR(LRScheduler):
    """Scales the rate by a factor that moves in a line over `total_iters` steps, and then stays."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_step: int = -1,
        verbose: bool = False,
    ) -> None:
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_step, verbose)

    def get_lr(self, base_lr: float, step: int) -> float:
        fraction = step / self.total_iters if step < self.total_iters else 1
        return base_lr * (self.start_factor + (self.end_factor - self.start_factor) * fraction)


class PolynomialLR(LRScheduler):
    """Decays to `end_learning_rate` over `decay_batch` steps; with `cycle`, over each multiple."""

    def __init__(
        self,
        optimizer: Optimizer,
        decay_batch: int,
        end_learning_rate: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        last_step: int = -1,
        verbose: bool = False,
    ) -> None:
        _require_positive(decay_batch=decay_batch)
        self.max_decay_steps, self.end_learning_rate = decay_batch, end_learning_rate
        self.power, self.cycle = power, cycle
        super().__init__(optimizer, last_step, verbose)

    def get_lr(self, base_lr: float, step: int) -> float:
        span = self.max_decay_steps
        if self.cycle:
            step = max(step, 1)
            span *= math.ceil(step / span)
        remaining = max(1 - step / span, 0) ** self.power
        return self.end_learning_rate + (base_lr - self.end_learning_rate) * remaining


class CosineDecayLR(LRScheduler):
    """Follows half a cosine down to `alpha` times the rate over `decay_steps`, and then stays."""

    def __init__(
        self,
        optimizer: Optimizer,
        decay_steps: int,
        alpha: float = 0.0,
        last_step: int = -1,
        verbose: bool = False,
    ) -> None:
        _require_positive(decay_steps=decay_steps)
        self.decay_steps, self.alpha = decay_steps, alpha
        super().__init__(optimizer, last_step, verbose)

    def get_lr(self, base_lr: float, step: int) -> float:
        return base_lr * _half_cosine(1, self.alpha, min(step / self.decay_steps, 1))


class CosineAnnealingLR(LRScheduler):
    """Follows a cosine down to `eta_min` over `T_max` steps, and then up again."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_max: int,
        eta_min: float = 0.0,
        last_step: int = -1,
        verbose: bool = False,
    ) -> None:
        _require_positive(T_max=T_max)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_step, verbose)

    def get_lr(self, base_lr: float, step: int) -> float:
        return _half_cosine(base_lr, self.eta_min, step / self.T_max)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Follows half a cosine down to `eta_min` over `T_0` steps, again and again.

    Each period is `T_mult` times as long as the last, and starts `decay_rate` times as high. After
    `restart_limit` periods, unless that is 0, the rate stays at `eta_min`.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        decay_rate: float = 1.0,
        restart_limit: int = 0,
        last_step: int = -1,
        verbose: bool = False,
    ) -> None:
        _require_positive(T_0=T_0, T_mult=T_mult)
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        self.decay_rate, self.restart_limit = decay_rate, restart_limit
        super().__init__(optimizer, last_step, verbose)

    def get_lr(self, base_lr: float, step: int) -> float:
        period = self.T_0
        restarts, step = divmod(step, period) if self.T_mult == 1 else (0, step)
        while step >= period:
            restarts, step, period = restarts + 1, step - period, period * self.T_mult
        if 0 < self.restart_limit <= restarts:
            return self.eta_min
        return _half_cosine(base_lr * self.decay_rate**restarts, self.eta_min, step / period)


class LambdaLR(LRScheduler):
    """Scales the initial rate by `lr_lambda(step)`: one function, or one for each group."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Factor | Sequence[Factor],
        last_step: int = -1,
        verbose: bool = False,
    ) -> None:
        count = len(optimizer.param_groups)
        self.lr_lambdas = (
            list(lr_lambda) if isinstance(lr_lambda, Sequence) else [lr_lambda] * count
        )
        if len(self.lr_lambdas) != count:
            raise ValueError(f"got {len(self.lr_lambdas)} functions for {count} parameter groups")
        super().__init__(optimizer, last_step, verbose)

    def _rate(self, group: int, base_lr: float, step: int) -> float:
        return base_lr * self.lr_lambdas[group](step)


class SequentialLR(LRScheduler):
    """Changes to the next scheduler at each milestone; with `interval_rescaling`, at its step 0."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        interval_rescaling: bool | Sequence[bool] = False,
        last_step: int = -1,
        verbose: bool = False,
    ) -> None:
        if not isinstance(interval_rescaling, Sequence):
            interval_rescaling = [interval_rescaling] * len(milestones)
        if not len(schedulers) - 1 == len(milestones) == len(interval_rescaling):
            raise ValueError(
                f"{len(schedulers)} schedulers need {len(schedulers) - 1} milestones and "
                f"rescaling flags, but got {milestones} and {interval_rescaling}"
            )
        self.schedulers, self.milestones = _all_of(optimizer, schedulers), list(milestones)
        self.interval_rescaling = list(interval_rescaling)
        super().__init__(optimizer, last_step, verbose)

    def _rate(self, group: int, base_lr: float, step: int) -> float:
        passed = bisect.bisect_right(self.milestones, step)
        if passed and self.interval_rescaling[passed - 1]:
            step -= self.milestones[passed - 1]
        return self.schedulers[passed]._rate(group, base_lr, step)


class ChainedScheduler(LRScheduler):
    """Applies several schedules at once: each one's rate is the next one's initial rate."""

    def __init__(self, schedulers: Sequence[LRScheduler]) -> None:
        self.schedulers = _all_of(schedulers[0].optimizer, schedulers)
        super().__init__(schedulers[0].optimizer)

    def _rate(self, group: int, base_lr: float, step: int) -> float:
        for scheduler in self.schedulers:
            base_lr = scheduler._rate(group, base_lr, step)
        return base_lr


def _all_of(optimizer: Optimizer, schedulers: Sequence[LRScheduler]) -> list[LRScheduler]:
    if any(scheduler.optimizer is not optimizer for scheduler in schedulers):
        raise ValueError("schedulers that are combined must all have the same optimizer")
    return list(schedulers)


class WarmupLR(LRScheduler):
    """Starts at `warmup_factor` times the rate, and joins another schedule after `warmup_iters`.

    Until then the rate is "constant", or "linear" towards where the other schedule will be. That
    one counts the warm-up among its steps, unless `warmup_prefix` has it start afterwards.
    """

    def __init__(
        self,
        scheduler_or_optimizer: LRScheduler | Optimizer,
        warmup_factor: float = 1 / 3,
        warmup_iters: int = 5,
        warmup_method: str = "linear",
        warmup_prefix: bool = False,
        last_step: int = -1,
        verbose: bool = False,
    ) -> None:
        if warmup_method not in ("linear", "constant"):
            raise ValueError(f"warmup_method must be 'linear' or 'constant', not {warmup_method!r}")
        self.warmup_factor, self.warmup_iters = warmup_factor, warmup_iters
        self.warmup_method, self.warmup_prefix = warmup_method, warmup_prefix
        inner = scheduler_or_optimizer
        inner = inner if isinstance(inner, LRScheduler) else ConstantLR(inner, total_iters=0)
        self.schedulers = [inner]
        super().__init__(inner.optimizer, last_step, verbose)

    def _rate(self, group: int, base_lr: float, step: int) -> float:
        shift = self.warmup_iters if self.warmup_prefix else 0
        joined = self.schedulers[0]._rate(group, base_lr, max(step, self.warmup_iters) - shift)
        if step >= self.warmup_iters:
            return joined
        start = base_lr * self.warmup_factor
        fraction = step / self.warmup_iters if self.warmup_method == "linear" else 0
        return start + (joined - start) * fraction


WarmUpLR = WarmupLR
