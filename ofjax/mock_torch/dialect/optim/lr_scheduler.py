"""Where `torch.optim.lr_scheduler` differs: a step goes on from each group's current rate."""

from ofjax.mock_torch.dialect.optim._combined import (
    ChainedScheduler as ChainedScheduler,
    SequentialLR as SequentialLR,
)
from ofjax.mock_torch.dialect.optim._curves import (
    ConstantLR as ConstantLR,
    CosineAnnealingLR as CosineAnnealingLR,
    CosineAnnealingWarmRestarts as CosineAnnealingWarmRestarts,
    ExponentialLR as ExponentialLR,
    LambdaLR as LambdaLR,
    LinearLR as LinearLR,
    MultiplicativeLR as MultiplicativeLR,
    MultiStepLR as MultiStepLR,
    PolynomialLR as PolynomialLR,
    StepLR as StepLR,
)
from ofjax.mock_torch.dialect.optim._cyclic import CyclicLR as CyclicLR, OneCycleLR as OneCycleLR
from ofjax.mock_torch.dialect.optim._plateau import ReduceLROnPlateau as ReduceLROnPlateau
from ofjax.mock_torch.dialect.optim._scheduler import LRScheduler as LRScheduler

_LRScheduler = LRScheduler
