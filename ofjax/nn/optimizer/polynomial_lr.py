"""OneFlow's path to `optim.lr_scheduler.PolynomialLR`."""

from ofjax.optim.lr_scheduler import PolynomialLR as PolynomialLR
