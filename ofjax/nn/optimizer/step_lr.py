"""OneFlow's path to `optim.lr_scheduler.StepLR`."""

from ofjax.optim.lr_scheduler import StepLR as StepLR
