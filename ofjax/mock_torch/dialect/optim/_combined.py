"""Schedules of schedules. Unlike OneFlow's they step their parts, which may be any subclass."""

from collections.abc import Iterator, Sequence
from typing import Any

from ofjax.mock_torch.dialect.optim._scheduler import LRScheduler
from ofjax.optim.lr_scheduler.combined import all_of, phase_of
from ofjax.optim.lr_scheduler.plateau import ReduceLROnPlateau
from ofjax.optim.optimizer import Optimizer


class _Combined(LRScheduler):
    verbose = False

    def __init__(self, optimizer: Optimizer | None, schedulers: Sequence[LRScheduler]) -> None:
        if not schedulers or any(isinstance(part, ReduceLROnPlateau) for part in schedulers):
            raise ValueError(
                f"{type(self).__name__} needs one or more schedulers that step without a metric, "
                f"but got {[type(part).__name__ for part in schedulers]}"
            )
        self.optimizer = optimizer or schedulers[0].optimizer
        self._schedulers = all_of(self.optimizer, schedulers)

    def _leaves(self) -> Iterator[LRScheduler]:
        for part in self._schedulers:
            yield from part._leaves() if isinstance(part, _Combined) else [part]

    def _restart(self, last_epoch: int) -> None:
        self.last_epoch = last_epoch
        for part in self._schedulers:
            part._restart(last_epoch)

    def state_dict(self) -> dict[str, Any]:
        """The position, and the state of each part."""
        return super().state_dict() | {"_schedulers": [p.state_dict() for p in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Go on from a state saved here or by PyTorch."""
        state = dict(state_dict)
        parts = state.pop("_schedulers", ())
        if len(parts) != len(self._schedulers):
            raise ValueError(
                f"the state has {len(parts)} _schedulers, but this {type(self).__name__} has "
                f"{len(self._schedulers)}"
            )
        super().load_state_dict(state)
        for scheduler, part in zip(self._schedulers, parts):
            scheduler.load_state_dict(part)


class SequentialLR(_Combined):
    """Changes to the next scheduler at each milestone, at that one's step 0."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(optimizer, schedulers)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(
                f"{len(schedulers)} schedulers need {len(schedulers) - 1} milestones, "
                f"but got {milestones}"
            )
        self._milestones, self.last_epoch = list(milestones), last_epoch + 1
        # Each part took a step as it was made. Only that of the first is to stand.
        for group in optimizer.param_groups:
            group["lr"] = group["initial_lr"]
        for leaf in self._leaves():
            leaf.last_epoch -= 1
        first = schedulers[phase_of(self._milestones, 0)[0]]
        first._step_count = 0
        first.step()
        self._last_lr = first.get_last_lr()

    def step(self) -> None:  # type: ignore[override]
        """Move on by one step."""
        self.last_epoch += 1
        passed, start = phase_of(self._milestones, self.last_epoch)
        part = self._schedulers[passed]
        if passed and start == self.last_epoch:
            part._step_count = 1  # As when it was made, though a Graph may have restarted it.
            part._move(0)
        else:
            part.step()
        self._last_lr = part.get_last_lr()


class ChainedScheduler(_Combined):
    """Steps several schedulers in turn, so that each goes on from the rate that the last left."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        super().__init__(optimizer, schedulers)
        self._last_lr = self._current_rates()

    def step(self) -> None:  # type: ignore[override]
        """Move on by one step."""
        for part in self._schedulers:
            part.step()
        self._last_lr = self._current_rates()
