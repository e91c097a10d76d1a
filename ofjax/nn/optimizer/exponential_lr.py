"""OneFlow's path to `optim.lr_scheduler.ExponentialLR`."""

from ofjax.optim.lr_scheduler import ExponentialLR as ExponentialLR
