"""OneFlow's path to `optim.lr_scheduler.CosineDecayLR`."""

from ofjax.optim.lr_scheduler import CosineDecayLR as CosineDecayLR
