"""OneFlow's path to `optim.lr_scheduler.CosineAnnealingWarmRestarts`."""

from ofjax.optim.lr_scheduler import CosineAnnealingWarmRestarts as CosineAnnealingWarmRestarts
