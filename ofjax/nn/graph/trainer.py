"""A Graph's private optimizer and schedule."""

import copy
from collections.abc import Callable, Iterator, Mapping

from ofjax._tensor import Tensor
from ofjax.core.autodiff.row_gradients import RowGradient
from ofjax.optim.lr_scheduler import LRScheduler
from ofjax.optim.optimizer import Optimizer, Writes


class Trainer:
    """Copies of an optimizer and its scheduler that update the same parameters.

    As in OneFlow, they start from empty state and step 0, and the user's objects never advance.
    """

    def __init__(
        self, optimizer: Optimizer, scheduler: LRScheduler | None, is_sparse: bool
    ) -> None:
        self.parameters, self.is_sparse = optimizer._all_parameters(), is_sparse
        shared: dict[int, object] = {id(parameter): parameter for parameter in self.parameters}
        shared[id(optimizer.state)] = Optimizer._empty_state()
        self._optimizer, self._scheduler = copy.deepcopy((optimizer, scheduler), shared)
        groups = self._optimizer.param_groups
        # Any scheduler may have moved the rates on.
        self._first_rates = [group.get("initial_lr", group["lr"]) for group in groups]
        self.go_to(0)

    def go_to(self, step: int) -> None:
        """Set the count and the rates to what they are after this many updates."""
        self._optimizer.state["step"] = step
        self._rates = self._first_rates
        if self._scheduler is not None:
            self._scheduler.last_step = -1
            is_formula = type(self._scheduler).step is LRScheduler.step
            if is_formula and not self._scheduler.follows_pytorch:  # No earlier step matters.
                self._scheduler.last_step, step = step - 1, 0
        self._move_rates(step + 1)

    def advance(self) -> None:
        """Count an update, and move the schedule on."""
        self._optimizer.state["step"] += 1
        if self._scheduler is not None:
            self._move_rates(1)

    def _move_rates(self, steps: int) -> None:
        groups = self._optimizer.param_groups
        for group, rate in zip(groups, self._rates):  # Some schedules go on from the current rate.
            group["lr"] = rate
        if self._scheduler is not None:
            for _ in range(steps):
                self._scheduler.step()
        self._rates = [group["lr"] for group in groups]
        for group in groups:
            group["lr"] *= group.get("lr_scale", 1)

    def state(self) -> Iterator[tuple[Tensor, str, Tensor]]:
        """Each trained parameter, with the name and the tensor of each part of its state."""
        for group in self._optimizer.param_groups:
            names = self._optimizer._rule(group).state
            for parameter in group["params"]:
                if parameter.requires_grad or parameter in self._optimizer.state:
                    items = self._optimizer._state_of(parameter, group, names)
                    yield from ((parameter, name, item) for name, item in zip(names, items))

    def reset_state(self) -> None:
        for group in self._optimizer.param_groups:
            for parameter in group["params"]:
                for name, item in self._optimizer.state.get(parameter, {}).items():
                    item.copy_(self._optimizer._initial(name, parameter, group))

    def record_update(self, commit: Callable[[Writes], None]) -> None:
        """Record clipping and the update, with hyperparameters that each call reads anew."""
        self._optimizer.clip_grad()
        self._optimizer._update(commit)

    def update_tables(self, gradients: Mapping[Tensor, RowGradient]) -> None:
        """Update the external tables, which no program can do."""
        self._optimizer._update_tables(gradients.get)
