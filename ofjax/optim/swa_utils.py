"""Stochastic weight averaging: a running average of a model, and the schedule to train it with."""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ofjax._tensor import Tensor
from ofjax.core.autodiff.grad_mode import no_grad
from ofjax.core.device import DeviceLike
from ofjax.core.dtype import int64
from ofjax.functions.creation import zeros
from ofjax.functions.logic import where
from ofjax.nn.modules.batchnorm import _BatchNorm
from ofjax.nn.modules.module import Module
from ofjax.optim.lr_scheduler.base import ANNEALINGS, LRScheduler, per_group, require_strategy
from ofjax.optim.optimizer import Optimizer

Average = Callable[[Tensor, Tensor, Tensor], Tensor]
AverageInPlace = Callable[[list[Tensor], list[Tensor], Tensor], None]


def _plain_average(average: Tensor, new: Tensor, count: Tensor) -> Tensor:
    return average + (new - average) / (count + 1)


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    """An `avg_fn` for an exponential moving average, which keeps `decay` of the old value."""
    if not 0 <= decay <= 1:
        raise ValueError(f"decay must be between 0 and 1, but got {decay}")
    return lambda average, new, count: average + (1 - decay) * (new - average)


def get_ema_multi_avg_fn(decay: float = 0.999) -> AverageInPlace:
    """`get_ema_avg_fn` as a `multi_avg_fn`."""
    return _in_place(get_ema_avg_fn(decay))


def get_swa_avg_fn() -> Average:
    """The default `avg_fn`, in which every model that is shown counts alike."""
    return _plain_average


def get_swa_multi_avg_fn() -> AverageInPlace:
    """`get_swa_avg_fn` as a `multi_avg_fn`."""
    return _in_place(_plain_average)


def _in_place(avg_fn: Average) -> AverageInPlace:
    def update(averages: list[Tensor], news: list[Tensor], count: Tensor) -> None:
        for average, new in zip(averages, news):
            average.copy_(avg_fn(average, new, count))

    return update


class AveragedModel(Module):
    """A copy of a model, as `module`, whose parameters average those that it is shown.

    `avg_fn(average, new, count)` replaces the plain mean, as does a `multi_avg_fn` that takes lists
    and updates the first in place. Buffers are averaged with `use_buffers`, and otherwise copied.

    >>> layer = nn.Linear(1, 1)
    >>> averaged = flow.optim.swa_utils.AveragedModel(layer)
    >>> for value in (1, 2, 6):
    ...     _ = nn.init.constant_(layer.weight, value)
    ...     averaged.update_parameters(layer)
    >>> averaged.module.weight.item()
    3.0
    """

    def __init__(
        self,
        model: Module,
        device: DeviceLike | None = None,
        avg_fn: Average | None = None,
        use_buffers: bool = False,
        *,
        multi_avg_fn: AverageInPlace | None = None,
    ) -> None:
        if avg_fn is not None and multi_avg_fn is not None:
            raise ValueError("give avg_fn or multi_avg_fn, but not both")
        super().__init__()
        self.module = copy.deepcopy(model)
        if device is not None:
            self.module.to(device)
        self.register_buffer("n_averaged", zeros((), dtype=int64, device=device))
        self.avg_fn, self.multi_avg_fn = avg_fn or _plain_average, multi_avg_fn
        self.use_buffers = use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @no_grad()
    def update_parameters(self, model: Module) -> None:
        """Take the model's present values into the average. The first call copies them."""
        averaged = _paired("parameters", self.module.parameters(), model.parameters())
        copied = _paired("buffers", self.module.buffers(), model.buffers())
        if self.use_buffers:
            averaged, copied = averaged + copied, []
        for (own, new), average in zip(averaged, self._averages(averaged)):
            # Chosen without reading the count, so that the update runs as one program.
            own.copy_(where(self.n_averaged.to(own._place.whole) == 0, new, average.to(own.dtype)))
        for own, new in copied:
            own.copy_(new)
        self.n_averaged.add_(1)

    def _averages(self, pairs: list[tuple[Tensor, Tensor]]) -> list[Tensor]:
        if self.multi_avg_fn is None:
            return [
                self.avg_fn(own, new, self.n_averaged.to(own._place.whole)) for own, new in pairs
            ]
        averages = [own.clone() for own, _ in pairs]
        self.multi_avg_fn(averages, [new for _, new in pairs], self.n_averaged)
        return averages


def _paired(
    what: str, ours: Iterable[Tensor], theirs: Iterable[Tensor]
) -> list[tuple[Tensor, Tensor]]:
    ours, theirs = list(ours), list(theirs)
    shapes = [[tuple(tensor.shape) for tensor in tensors] for tensors in (ours, theirs)]
    if shapes[0] != shapes[1]:
        raise ValueError(f"the average has {what} of shapes {shapes[0]}, but the model {shapes[1]}")
    return [(own, new.to(own)) for own, new in zip(ours, theirs)]


@no_grad()
def update_bn(loader: Iterable[Any], model: Module, device: DeviceLike | None = None) -> None:
    """Compute the statistics of the model's batch norms anew, as means over the loader's batches.

    A batch is the model's input, or a list or tuple that starts with it. It is moved to `device`.
    """
    momenta = {norm: norm.momentum for norm in model.modules() if isinstance(norm, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    try:
        for norm in momenta:
            norm.reset_running_stats()
            norm.momentum = None
        model.train()
        for batch in loader:
            input = batch[0] if isinstance(batch, list | tuple) else batch
            model(input if device is None else input.to(device))
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Brings the rate from wherever it is to `swa_lr` over `anneal_epochs` steps, and holds it.

    The way is "cos" or "linear". It may take over from another scheduler in mid-training.
    """

    _pytorch_settings = ("anneal_epochs", "_step_count")

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        require_strategy(anneal_strategy)
        if anneal_epochs < 0:
            raise ValueError(f"anneal_epochs must not be negative, but got {anneal_epochs}")
        self.anneal_epochs, self.anneal_strategy = anneal_epochs, anneal_strategy
        for lr, group in zip(per_group(optimizer, "swa_lr", swa_lr), optimizer.param_groups):
            group["swa_lr"] = lr
        super().__init__(optimizer, last_epoch)

    def _rate(self, group: int, base_lr: float, step: int) -> float:
        options = self.optimizer.param_groups[group]
        if step >= self.anneal_epochs:
            return options["swa_lr"]
        anneal = ANNEALINGS[self.anneal_strategy]
        before, now = (anneal(1, 0, max(t, 0) / self.anneal_epochs) for t in (step - 1, step))
        return options["swa_lr"] + (options["lr"] - options["swa_lr"]) * now / before

    def _translate(self, state: dict[str, Any]) -> None:
        steps = state.get("_step_count", 0)  # PyTorch anneals by this, and not by last_epoch.
        super()._translate(state)
        state["last_step"] = steps - 1
        state["anneal_strategy"] = state.pop("_anneal_strategy", self.anneal_strategy)
