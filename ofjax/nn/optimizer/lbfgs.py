"""OneFlow's path to `optim.LBFGS`."""

from ofjax.optim import LBFGS as LBFGS
