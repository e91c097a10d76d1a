"""OneFlow's path to `optim.lr_scheduler.ChainedScheduler`."""

from ofjax.optim.lr_scheduler import ChainedScheduler as ChainedScheduler
