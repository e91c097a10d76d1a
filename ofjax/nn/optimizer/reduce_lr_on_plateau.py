"""OneFlow's path to `optim.lr_scheduler.ReduceLROnPlateau`."""

from ofjax.optim.lr_scheduler import ReduceLROnPlateau as ReduceLROnPlateau
