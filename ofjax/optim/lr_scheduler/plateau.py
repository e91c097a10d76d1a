"""The schedule that follows a metric, and not the number of steps."""

import math
from collections.abc import Sequence
from typing import Any, SupportsFloat

from ofjax.optim.lr_scheduler.base import is_from_pytorch, per_group, require_one_for_each_group
from ofjax.optim.optimizer import Optimizer
from ofjax.optim.saved_groups import require_saved


class ReduceLROnPlateau:
    """Multiplies the rate by `factor` once a metric has not improved for over `patience` steps.

    To improve is to get lower ("min") or higher ("max") than the best by `threshold`, taken as a
    fraction ("rel") or as it is ("abs"). A reduction is followed by `cooldown` steps that do not
    count, stops at `min_lr`, and is skipped if it is no larger than `eps`.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        if mode not in ("min", "max") or threshold_mode not in ("rel", "abs") or factor >= 1:
            raise ValueError(
                "mode must be 'min' or 'max', threshold_mode 'rel' or 'abs', and factor below 1, "
                f"but got {mode!r}, {threshold_mode!r} and {factor}"
            )
        self.min_lrs = per_group(optimizer, "min_lr", min_lr)
        self.optimizer, self.mode, self.factor, self.patience = optimizer, mode, factor, patience
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.cooldown, self.eps, self.verbose = cooldown, eps, verbose
        self.best = math.inf if mode == "min" else -math.inf
        self.last_step = self.num_bad_steps = self.cooldown_counter = 0

    def step(self, metrics: SupportsFloat) -> None:
        """Take note of the metric's latest value."""
        self.last_step += 1
        self.num_bad_steps += 1
        if self.is_better(float(metrics), self.best):
            self.best, self.num_bad_steps = float(metrics), 0
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_steps = self.cooldown_counter - 1, 0
        if self.num_bad_steps > self.patience:
            self._reduce()
            self.cooldown_counter, self.num_bad_steps = self.cooldown, 0

    @property
    def in_cooldown(self) -> bool:
        """Whether a recent reduction keeps steps from counting."""
        return self.cooldown_counter > 0

    def is_better(self, a: float, best: float) -> bool:
        """Whether the metric `a` improves on `best` by more than the threshold."""
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = best * (1 + margin) if self.threshold_mode == "rel" else best + margin
        return a < bar if self.mode == "min" else a > bar

    def _reduce(self) -> None:
        for number, (group, floor) in enumerate(zip(self.optimizer.param_groups, self.min_lrs)):
            lr = max(group["lr"] * self.factor, floor)
            if group["lr"] - lr > self.eps:
                group["lr"] = lr
                if self.verbose:
                    print(
                        f"Step {self.last_step}: the learning rate of group {number} is {lr:.4e}."
                    )

    def get_last_lr(self) -> list[float]:
        """The current rates."""
        return [group["lr"] for group in self.optimizer.param_groups]

    _last_lr = property(get_last_lr)  # Training loops read this.

    def state_dict(self) -> dict[str, Any]:
        """The counters and the settings, without the optimizer."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Go on from `state_dict()`, or from PyTorch's. If that is refused, nothing changes."""
        state = dict(state_dict)
        if is_from_pytorch(state):
            require_saved(self, state, ("last_epoch", "num_bad_epochs", "best", "min_lrs"))
            state.update(
                last_step=state.pop("last_epoch"), num_bad_steps=state.pop("num_bad_epochs")
            )
            if (floor := state.pop("default_min_lr", None)) is not None:
                state["min_lrs"] = per_group(self.optimizer, "min_lr", floor)
            require_one_for_each_group(self.optimizer, "min_lrs", state["min_lrs"])
        vars(self).update(state)
