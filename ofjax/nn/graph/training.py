"""A Graph's private optimizer and schedule."""

import copy

from ofjax._tensor import Tensor
from ofjax.optim.lr_scheduler import LRScheduler
from ofjax.optim.optimizer import Optimizer


class Trainer:
    """Copies of an optimizer and its scheduler that update the same parameters.

    As in OneFlow, they start from empty state and step 0, and the user's objects never advance.
    """

    def __init__(self, optimizer: Optimizer, scheduler: LRScheduler | None) -> None:
        self.parameters: list[Tensor] = [p for g in optimizer.param_groups for p in g["params"]]
        shared: dict[int, object] = {id(parameter): parameter for parameter in self.parameters}
        shared[id(optimizer.state)] = Optimizer._empty_state()
        self._optimizer, self._scheduler = copy.deepcopy((optimizer, scheduler), shared)
        for group in self._optimizer.param_groups:  # Any scheduler may have moved the rates on.
            group["lr"] = group.get("initial_lr", group["lr"])
        if self._scheduler is not None:
            self._scheduler.last_step = -1
            self._scheduler.step()
        self._scale_rates()

    def _scale_rates(self) -> None:
        self._unscaled = [(g, g["lr"]) for g in self._optimizer.param_groups if "lr_scale" in g]
        for group, lr in self._unscaled:
            group["lr"] = lr * group["lr_scale"]

    def allocate(self) -> None:
        """Make the optimizer's state. It must exist before the recording, to outlive a call."""
        for group in self._optimizer.param_groups:
            names = self._optimizer._rule(group).state
            for parameter in group["params"]:
                self._optimizer._state_of(parameter, group, names)

    def record_update(self) -> None:
        """Record clipping and the update, with hyperparameters that each call reads anew."""
        self._optimizer.clip_grad()
        self._optimizer._update()

    def advance(self) -> None:
        """Count a finished call, and move the schedule on."""
        self._optimizer.state["step"] += 1
        if self._scheduler is not None:
            for group, lr in self._unscaled:  # Some schedules go on from the current rate.
                group["lr"] = lr
            self._scheduler.step()
            self._scale_rates()
