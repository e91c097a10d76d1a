"""PyTorch's form of the schedule that follows a metric."""

from collections.abc import Sequence
from typing import Any, SupportsFloat

from ofjax.mock_torch.dialect.optim._scheduler import LRScheduler, stored_as
from ofjax.optim.lr_scheduler import plateau
from ofjax.optim.lr_scheduler.base import per_group
from ofjax.optim.optimizer import Optimizer


class ReduceLROnPlateau(plateau.ReduceLROnPlateau, LRScheduler):
    """Multiplies the rate by `factor` once a metric has not improved for over `patience` steps."""

    num_bad_steps = stored_as("num_bad_epochs")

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
    ) -> None:
        super().__init__(
            optimizer, mode, factor, patience, threshold, threshold_mode, cooldown, min_lr, eps
        )
        self.default_min_lr = None if isinstance(min_lr, Sequence) else min_lr
        self.mode_worse = self.best

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take note of the metric's latest value, perhaps as that of the step `epoch`."""
        if len(self.min_lrs) != len(self.optimizer.param_groups):
            floor = self.min_lrs if self.default_min_lr is None else self.default_min_lr
            self.min_lrs = per_group(self.optimizer, "min_lr", floor)
        if epoch is not None:
            self.last_epoch = epoch - 1
        super().step(metrics)

    def state_dict(self) -> dict[str, Any]:
        """The counters and the settings, as PyTorch's class of this name loads them."""
        return LRScheduler.state_dict(self) | {"_last_lr": self.get_last_lr()}

    load_state_dict = LRScheduler.load_state_dict
