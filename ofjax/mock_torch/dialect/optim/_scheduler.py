"""PyTorch's protocol for schedulers, on which ofjax's formulas are put."""

from collections.abc import Sequence
from typing import Any

from ofjax.optim.lr_scheduler import base
from ofjax.optim.optimizer import Optimizer


def stored_as(name: str) -> Any:
    """An attribute of ofjax's that PyTorch has, and saves, under another name."""
    return property(lambda self: getattr(self, name), lambda self, new: setattr(self, name, new))


class LRScheduler(base.LRScheduler):
    """Sets each group's "lr" at construction, and at every `step`, to what `get_lr()` lists.

    A subclass defines that from `last_epoch`, and from `base_lrs` or the groups' current rates.
    """

    follows_pytorch = True
    last_epoch: Any = -1
    _step_count = 0
    _is_initial = False  # Whether the step under way is the constructor's.

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        # Not `super()`: behind a built-in scheduler stands OneFlow's, with its own signature.
        base.LRScheduler.__init__(self, optimizer, last_epoch)

    @property
    def last_step(self) -> int:
        """OneFlow's `last_epoch`. A Graph sets it to start the schedule afresh."""
        return self.last_epoch

    @last_step.setter
    def last_step(self, step: int) -> None:
        self._restart(step)

    def _restart(self, last_epoch: int) -> None:
        self.last_epoch, self._step_count = last_epoch, 0

    def get_lr(self) -> list[float]:  # type: ignore[override]
        """Each group's rate for the step `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr")

    def step(self, epoch: float | None = None) -> None:
        """Move on by one step, or go to the step `epoch`."""
        self._is_initial = self._step_count == 0
        self._step_count += 1
        self._move(epoch)
        self._is_initial = False

    def _move(self, epoch: float | None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        closed_form = None if epoch is None else getattr(self, "_get_closed_form_lr", None)
        self._get_lr_called_within_step = True
        try:
            self.update_lrs((closed_form or self.get_lr)())
        finally:
            self._get_lr_called_within_step = False

    def _current_rates(self) -> list[float]:
        return [float(group["lr"]) for group in self.optimizer.param_groups]

    def _nested(self) -> Sequence[base.LRScheduler]:
        return ()

    def state_dict(self) -> dict[str, Any]:
        """The position and the settings, as PyTorch's class of this name loads them."""
        state = base.LRScheduler.state_dict(self)
        state.pop("verbose", None)
        return state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Go on from a state saved here or by PyTorch. The rates are in the optimizer's state."""
        if "last_step" in state_dict and "last_epoch" not in state_dict:
            raise ValueError(
                f"{type(self).__name__} cannot go on from the state of one of OneFlow's "
                "schedulers. Load it into the class from oneflow.optim."
            )
        self._take_over(dict(state_dict))


class Adapted(LRScheduler):
    """Comes before one of ofjax's schedulers among the bases, and takes its rates from that."""

    def get_lr(self) -> list[float]:  # type: ignore[override]
        rates = self._current_rates()[: len(self.base_lrs)]
        return [self._next_rate(group, rate) for group, rate in enumerate(rates)]

    def _next_rate(self, group: int, current: float) -> float:
        return self._pytorch_rate(group, current, self.last_epoch)
