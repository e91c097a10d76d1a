"""PyTorch's signatures for the schedules that are a formula, or the user's function."""

# These classes inherit both forms of `get_lr`, on purpose.
# mypy: disable-error-code="misc"

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from ofjax.mock_torch.dialect.optim._scheduler import Adapted, LRScheduler, stored_as
from ofjax.optim.lr_scheduler import curves, factors
from ofjax.optim.lr_scheduler.base import half_cosine, require_positive
from ofjax.optim.lr_scheduler.factors import Factor
from ofjax.optim.optimizer import Optimizer


class _Decay(Adapted):
    # Whether the constructor's step, when it resumes, takes the rate as the optimizer has it.
    _resumes_in_place = True

    def _rate(self, group: int, base_lr: float, step: int) -> float:
        return super(LRScheduler, self).get_lr(base_lr, step)

    def _next_rate(self, group: int, current: float) -> float:
        if self.last_epoch == 0:  # Another scheduler may have scaled the rate already.
            return current * self._rate(group, 1.0, 0)
        if self._is_initial and self._resumes_in_place:
            return current
        return super()._next_rate(group, current)

    def _get_closed_form_lr(self) -> list[float]:
        return [self._rate(group, lr, self.last_epoch) for group, lr in enumerate(self.base_lrs)]


class StepLR(_Decay, curves.StepLR):
    """Multiplies the rate by `gamma` every `step_size` steps."""

    _resumes_in_place = False

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        curves.StepLR.__init__(self, optimizer, step_size, gamma, last_epoch)


class MultiStepLR(_Decay, curves.MultiStepLR):
    """Multiplies the rate by `gamma` at each of the `milestones`."""

    _resumes_in_place = False

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma  # type: ignore[assignment]
        super().__init__(optimizer, last_epoch)


class ExponentialLR(_Decay, curves.ExponentialLR):
    """Multiplies the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        curves.ExponentialLR.__init__(self, optimizer, gamma, last_epoch)


class ConstantLR(_Decay, curves.ConstantLR):
    """Scales the rate by `factor` for the first `total_iters` steps."""

    _resumes_in_place = False

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        curves.ConstantLR.__init__(self, optimizer, factor, total_iters, last_epoch)


class LinearLR(_Decay, curves.LinearLR):
    """Scales the rate by a factor that moves in a line over `total_iters` steps, and then stays."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        curves.LinearLR.__init__(self, optimizer, start_factor, end_factor, total_iters, last_epoch)


class PolynomialLR(_Decay, curves.PolynomialLR):
    """Decays the rate to zero over `total_iters` steps, as the remaining share to a `power`."""

    max_decay_steps = stored_as("total_iters")
    end_learning_rate, cycle = 0.0, False

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        require_positive(total_iters=total_iters)
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)


class CosineAnnealingLR(_Decay, curves.CosineAnnealingLR):
    """Follows a cosine down to `eta_min` over `T_max` steps, and then up again."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        curves.CosineAnnealingLR.__init__(self, optimizer, T_max, eta_min, last_epoch)


class CosineAnnealingWarmRestarts(LRScheduler, curves.CosineAnnealingWarmRestarts):
    """Follows half a cosine down to `eta_min`, over `T_0` steps and then `T_mult` times as many.

    `step` may go to a fraction of an epoch. It is then `T_cur` into a period of `T_i`.
    """

    T_cur: float
    T_i: int

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        require_positive(T_0=T_0, T_mult=T_mult)
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(optimizer, last_epoch)

    def _restart(self, last_epoch: int) -> None:
        super()._restart(last_epoch)
        self.T_cur, self.T_i = last_epoch, self.T_0

    def get_lr(self) -> list[float]:  # type: ignore[override]
        return [half_cosine(lr, self.eta_min, self.T_cur / self.T_i) for lr in self.base_lrs]

    def _move(self, epoch: float | None) -> None:
        if epoch is None and self.last_epoch < 0:
            epoch = 0
        if epoch is None:
            self.T_cur += 1
            if self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur % self.T_i, self.T_i * self.T_mult
        elif epoch < 0:
            raise ValueError(f"epoch must not be negative, but got {epoch}")
        else:
            _, self.T_cur, self.T_i = self._locate(epoch)
        super()._move(None if epoch is None else math.floor(epoch))


class LambdaLR(Adapted, factors.LambdaLR):
    """Scales the initial rate by `lr_lambda(step)`: one function, or one for each group."""

    def __init__(
        self, optimizer: Optimizer, lr_lambda: Factor | Sequence[Factor], last_epoch: int = -1
    ) -> None:
        factors.LambdaLR.__init__(self, optimizer, lr_lambda, last_epoch)


class MultiplicativeLR(Adapted, factors.MultiplicativeLR):
    """Multiplies the current rate by `lr_lambda(step)`: one function, or one for each group."""

    def __init__(
        self, optimizer: Optimizer, lr_lambda: Factor | Sequence[Factor], last_epoch: int = -1
    ) -> None:
        factors.MultiplicativeLR.__init__(self, optimizer, lr_lambda, last_epoch)

    def _next_rate(self, group: int, current: float) -> float:
        return current if self._is_initial else super()._next_rate(group, current)
