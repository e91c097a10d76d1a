"""OneFlow's path to `optim.lr_scheduler.CosineAnnealingLR`."""

from ofjax.optim.lr_scheduler import CosineAnnealingLR as CosineAnnealingLR
