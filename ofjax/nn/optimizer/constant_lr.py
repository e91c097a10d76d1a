"""OneFlow's path to `optim.lr_scheduler.ConstantLR`."""

from ofjax.optim.lr_scheduler import ConstantLR as ConstantLR
