"""OneFlow's path to `optim.lr_scheduler.SequentialLR`."""

from ofjax.optim.lr_scheduler import SequentialLR as SequentialLR
