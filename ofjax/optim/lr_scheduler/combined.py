"""Schedules that are made of other schedules."""

import bisect
from collections.abc import Sequence
from typing import Any, TypeVar

from ofjax.optim.lr_scheduler.base import LRScheduler
from ofjax.optim.optimizer import Optimizer
from ofjax.optim.saved_groups import require_saved

S = TypeVar("S", bound=LRScheduler)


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
        self.schedulers, self.milestones = all_of(optimizer, schedulers), list(milestones)
        self.interval_rescaling = list(interval_rescaling)
        super().__init__(optimizer, last_step, verbose)

    def _rate(self, group: int, base_lr: float, step: int) -> float:
        passed = bisect.bisect_right(self.milestones, step)
        if passed and self.interval_rescaling[passed - 1]:
            step -= self.milestones[passed - 1]
        return self.schedulers[passed]._rate(group, base_lr, step)

    def _pytorch_rate(self, group: int, current: float, step: int) -> float:
        passed, start = phase_of(self.milestones, step)
        return self.schedulers[passed]._pytorch_rate(group, current, step - start)

    def _translate(self, state: dict[str, Any]) -> None:
        require_saved(self, state, ("_schedulers", "_milestones", "last_epoch"))
        milestones, parts = list(state.pop("_milestones")), _translated_parts(self, state)
        passed, start = phase_of(milestones, state["last_epoch"])
        _require_step(parts[passed], state["last_epoch"] - start)
        state.update(milestones=milestones, interval_rescaling=[True] * len(milestones))
        _put_parts(state, parts)
        super()._translate(state)


def phase_of(milestones: list[int], step: int) -> tuple[int, int]:
    """The number of the scheduler that has this step, and the step at which it started."""
    passed = bisect.bisect_right(milestones, step)
    return passed, milestones[passed - 1] if passed else 0


class ChainedScheduler(LRScheduler):
    """Applies several schedules at once: each one's rate is the next one's initial rate."""

    def __init__(self, schedulers: Sequence[LRScheduler]) -> None:
        self.schedulers = all_of(schedulers[0].optimizer, schedulers)
        super().__init__(schedulers[0].optimizer)

    def _rate(self, group: int, base_lr: float, step: int) -> float:
        for scheduler in self.schedulers:
            base_lr = scheduler._rate(group, base_lr, step)
        return base_lr

    def _pytorch_rate(self, group: int, current: float, step: int) -> float:
        for scheduler in self.schedulers:
            current = scheduler._pytorch_rate(group, current, step)
        return current

    def _translate(self, state: dict[str, Any]) -> None:
        require_saved(self, state, ("_schedulers",))
        if "_milestones" in state:
            raise ValueError("the state has _milestones, so load it into a SequentialLR")
        parts = _translated_parts(self, state)
        state["last_epoch"] = parts[0]["last_step"]
        for part in parts:
            _require_step(part, state["last_epoch"])
        _put_parts(state, parts)
        super()._translate(state)


def _translated_parts(whole: LRScheduler, state: dict[str, Any]) -> list[dict[str, Any]]:
    """Take the states of its schedulers out of PyTorch's state for the whole."""
    parts, schedulers = [dict(part) for part in state.pop("_schedulers")], whole._nested()
    if len(parts) != len(schedulers):
        raise ValueError(
            f"the state has {len(parts)} _schedulers, but this {type(whole).__name__} has "
            f"{len(schedulers)}"
        )
    for scheduler, part in zip(schedulers, parts):
        scheduler._translate(part)
    return parts


def _require_step(part: dict[str, Any], step: int) -> None:
    if part["last_step"] != step:
        raise ValueError(
            f"one of the state's _schedulers has last_epoch={part['last_step']} where the whole "
            f"has it at {step}, but combined schedulers share one count of steps"
        )


def _put_parts(state: dict[str, Any], parts: list[dict[str, Any]]) -> None:
    """Give the whole its parts, without their rates, which they would set as they load."""
    for part in parts:
        del part["last_step"]
        part.pop("_last_lr", None)
    state.update(schedulers=parts, base_lrs=parts[0]["base_lrs"])


def all_of(optimizer: Optimizer, schedulers: Sequence[S]) -> list[S]:
    """The schedulers as a list, if all of them belong to this optimizer."""
    if any(scheduler.optimizer is not optimizer for scheduler in schedulers):
        raise ValueError("schedulers that are combined must all have the same optimizer")
    return list(schedulers)


class WarmupLR(LRScheduler):
    """Starts at `warmup_factor` times the rate, and joins another schedule after `warmup_iters`.

    Until then the rate is "constant", or "linear" towards where the other schedule will be. With
    `warmup_prefix`, the line leads to the initial rate, and the other schedule starts afterwards.
    """

    _pytorch_settings = ("warmup_iters", "warmup_factor")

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
        given = scheduler_or_optimizer
        self.schedulers = [given] if isinstance(given, LRScheduler) else []
        super().__init__(
            given.optimizer if isinstance(given, LRScheduler) else given, last_step, verbose
        )

    def _rate(self, group: int, base_lr: float, step: int) -> float:
        if step >= self.warmup_iters:
            shift = self.warmup_iters if self.warmup_prefix else 0
            return self._inner_rate(group, base_lr, step - shift)
        start = base_lr * self.warmup_factor
        if self.warmup_method == "constant":
            return start
        end = base_lr if self.warmup_prefix else self._inner_rate(group, base_lr, self.warmup_iters)
        return start + (end - start) * step / self.warmup_iters

    def _inner_rate(self, group: int, base_lr: float, step: int) -> float:
        return self.schedulers[0]._rate(group, base_lr, step) if self.schedulers else base_lr


WarmUpLR = WarmupLR
