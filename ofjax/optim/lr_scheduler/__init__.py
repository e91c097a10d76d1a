"""Learning rate schedules.

As in OneFlow, a rate follows from the group's initial rate and the number of steps alone, so a
step overwrites a rate that was set by hand. `MultiplicativeLR` and `ReduceLROnPlateau` are the
exceptions: they go on from the current rate.
"""

from ofjax.optim.lr_scheduler.base import LRScheduler
from ofjax.optim.lr_scheduler.combined import ChainedScheduler, SequentialLR, WarmUpLR, WarmupLR
from ofjax.optim.lr_scheduler.curves import (
    ConstantLR,
    CosineAnnealingLR,
    CosineAnnealingWarmRestarts,
    CosineDecayLR,
    ExponentialLR,
    LinearLR,
    MultiStepLR,
    PolynomialLR,
    StepLR,
)
from ofjax.optim.lr_scheduler.cyclic import CyclicLR, OneCycleLR
from ofjax.optim.lr_scheduler.factors import LambdaLR, MultiplicativeLR
from ofjax.optim.lr_scheduler.plateau import ReduceLROnPlateau

_LRScheduler = LRScheduler
