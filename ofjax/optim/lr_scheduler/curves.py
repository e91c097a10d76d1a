"""Schedules that are a fixed formula of the initial rate and the step."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ofjax.optim.lr_scheduler.base import Decay, LRScheduler, half_cosine, require_positive
from ofjax.optim.optimizer import Optimizer


class StepLR(Decay):
    """Multiplies the rate by `gamma` every `step_size` steps.

    >>> optimizer = flow.optim.SGD([flow.zeros(1, requires_grad=True)], lr=1.0)
    >>> schedule = flow.optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)
    >>> [schedule.step() or schedule.get_last_lr()[0] for _ in range(4)]
    [1.0, 0.5, 0.5, 0.25]
    """

    _pytorch_settings = ("step_size", "gamma")

    def __init__(
        self,
        optimizer: Optimizer,
        step_size: int,
        gamma: float = 0.1,
        last_step: int = -1,
        verbose: bool = False,
    ) -> None:
        require_positive(step_size=step_size)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_step, verbose)

    def get_lr(self, base_lr: float, step: int) -> float:
        return base_lr * self.gamma ** (step // self.step_size)


class MultiStepLR(Decay):
    """Multiplies the rate by `gamma` at each of the `milestones`."""

    _pytorch_settings = ("milestones", "gamma")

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
        # PyTorch keeps the milestones in a Counter.
        passed = sum(count for at, count in Counter(self.milestones).items() if at <= step)
        return base_lr * self.gamma**passed

    def _translate(self, state: dict[str, Any]) -> None:
        super()._translate(state)
        state["milestones"] = sorted(Counter(state["milestones"]).elements())


class ExponentialLR(Decay):
    """Multiplies the rate by `gamma` at every step."""

    _pytorch_settings = ("gamma",)

    def __init__(
        self, optimizer: Optimizer, gamma: float, last_step: int = -1, verbose: bool = False
    ) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_step, verbose)

    def get_lr(self, base_lr: float, step: int) -> float:
        return base_lr * self.gamma**step


class ConstantLR(Decay):
    """Scales the rate by `factor` for the first `total_iters` steps."""

    _pytorch_settings = ("factor", "total_iters")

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


class LinearLR(Decay):
    """Scales the rate by a factor that moves in a line over `total_iters` steps, and then stays."""

    _pytorch_settings = ("start_factor", "end_factor", "total_iters")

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


class PolynomialLR(Decay):
    """Decays to `end_learning_rate` over `decay_batch` steps; with `cycle`, over each multiple."""

    _pytorch_settings = ("total_iters", "power")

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
        require_positive(decay_batch=decay_batch)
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

    def _translate(self, state: dict[str, Any]) -> None:
        super()._translate(state)
        state.update(max_decay_steps=state.pop("total_iters"), end_learning_rate=0.0, cycle=False)
        require_positive(total_iters=state["max_decay_steps"])


class CosineDecayLR(LRScheduler):
    """Follows half a cosine down to `alpha` times the rate over `decay_steps`, and then stays."""

    _pytorch_settings = ("decay_steps", "alpha")

    def __init__(
        self,
        optimizer: Optimizer,
        decay_steps: int,
        alpha: float = 0.0,
        last_step: int = -1,
        verbose: bool = False,
    ) -> None:
        require_positive(decay_steps=decay_steps)
        self.decay_steps, self.alpha = decay_steps, alpha
        super().__init__(optimizer, last_step, verbose)

    def get_lr(self, base_lr: float, step: int) -> float:
        return base_lr * half_cosine(1, self.alpha, min(step / self.decay_steps, 1))


class CosineAnnealingLR(Decay):
    """Follows a cosine down to `eta_min` over `T_max` steps, and then up again."""

    _pytorch_settings = ("T_max", "eta_min")

    def __init__(
        self,
        optimizer: Optimizer,
        T_max: int,
        eta_min: float = 0.0,
        last_step: int = -1,
        verbose: bool = False,
    ) -> None:
        require_positive(T_max=T_max)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_step, verbose)

    def get_lr(self, base_lr: float, step: int) -> float:
        return half_cosine(base_lr, self.eta_min, step / self.T_max)

    def _floor(self) -> float:
        return self.eta_min


class CosineAnnealingWarmRestarts(LRScheduler):
    """Follows half a cosine down to `eta_min` over `T_0` steps, again and again.

    Each period is `T_mult` times as long as the last, and starts `decay_rate` times as high. After
    `restart_limit` periods, unless that is 0, the rate stays at `eta_min`.
    """

    _pytorch_settings = ("T_0", "T_mult", "eta_min", "T_i", "T_cur")
    _lead: float = 0  # How far ahead of its count of steps PyTorch was on the curve.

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
        require_positive(T_0=T_0, T_mult=T_mult)
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        self.decay_rate, self.restart_limit = decay_rate, restart_limit
        super().__init__(optimizer, last_step, verbose)

    def _locate(self, step: float) -> tuple[float, float, int]:
        """How many restarts a step follows, how far it is into its period, and that period."""
        period = self.T_0
        restarts, step = divmod(step, period) if self.T_mult == 1 else (0, step)
        while step >= period:
            restarts, step, period = restarts + 1, step - period, period * self.T_mult
        return restarts, step, period

    def get_lr(self, base_lr: float, step: int) -> float:
        restarts, position, period = self._locate(step)
        if 0 < self.restart_limit <= restarts:
            return self.eta_min
        return half_cosine(base_lr * self.decay_rate**restarts, self.eta_min, position / period)

    def _pytorch_rate(self, group: int, current: float, step: int) -> float:
        return super()._pytorch_rate(group, current, step + self._lead)  # type: ignore[arg-type]

    def _translate(self, state: dict[str, Any]) -> None:
        super()._translate(state)
        position, period, saved_period = state.pop("T_cur"), state["T_0"], state.pop("T_i")
        while period < saved_period and state["T_mult"] > 1:
            position, period = position + period, period * state["T_mult"]
        if period != saved_period:
            raise ValueError(
                f"the state has T_i={saved_period}, which is not among the periods of "
                f"T_0={state['T_0']} and T_mult={state['T_mult']}"
            )
        state.update(_lead=position - max(state["last_step"], 0), decay_rate=1.0, restart_limit=0)
