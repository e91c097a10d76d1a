"""OneFlow's path to `optim.lr_scheduler.MultiStepLR`."""

from ofjax.optim.lr_scheduler import MultiStepLR as MultiStepLR
