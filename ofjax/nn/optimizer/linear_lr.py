"""OneFlow's path to `optim.lr_scheduler.LinearLR`."""

from ofjax.optim.lr_scheduler import LinearLR as LinearLR
