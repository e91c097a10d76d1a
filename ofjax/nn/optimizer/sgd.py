"""OneFlow's path to `optim.SGD`."""

from ofjax.optim import SGD as SGD
