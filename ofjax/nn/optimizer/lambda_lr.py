"""OneFlow's path to `optim.lr_scheduler.LambdaLR`."""

from ofjax.optim.lr_scheduler import LambdaLR as LambdaLR
