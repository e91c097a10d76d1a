"""OneFlow's path to `optim.lr_scheduler.MultiplicativeLR`."""

from ofjax.optim.lr_scheduler import MultiplicativeLR as MultiplicativeLR
