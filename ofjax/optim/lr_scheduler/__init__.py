"""Learning rate schedules.

As in OneFlow, a rate follows from the group's initial rate and the number of steps alone, so a
step overwrites a rate that was set by hand. `MultiplicativeLR` and `ReduceLROnPlateau` are the
exceptions: they go on from the current rate.
"""

from ofjax.optim.lr_scheduler.base import LRScheduler as LRScheduler
from ofjax.optim.lr_scheduler.combined import (
    ChainedScheduler as ChainedScheduler,
    SequentialLR as SequentialLR,
    WarmUpLR as WarmUpLR,
    WarmupLR as WarmupLR,
)
from ofjax.optim.lr_scheduler.curves import (
    ConstantLR as ConstantLR,
    CosineAnnealingLR as CosineAnnealingLR,
    CosineAnnealingWarmRestarts as CosineAnnealingWarmRestarts,
    CosineDecayLR as CosineDecayLR,
    ExponentialLR as ExponentialLR,
    LinearLR as LinearLR,
    MultiStepLR as MultiStepLR,
    PolynomialLR as PolynomialLR,
    StepLR as StepLR,
)
from ofjax.optim.lr_scheduler.cyclic import CyclicLR as CyclicLR, OneCycleLR as OneCycleLR
from ofjax.optim.lr_scheduler.factors import (
    LambdaLR as LambdaLR,
    MultiplicativeLR as MultiplicativeLR,
)
from ofjax.optim.lr_scheduler.plateau import ReduceLROnPlateau as ReduceLROnPlateau

_LRScheduler = LRScheduler
