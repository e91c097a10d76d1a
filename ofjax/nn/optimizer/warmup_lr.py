"""OneFlow's path to `optim.lr_scheduler.WarmupLR`."""

from ofjax.optim.lr_scheduler import WarmupLR as WarmupLR
