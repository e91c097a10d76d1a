"""OneFlow's path to `optim.Adadelta`."""

from ofjax.optim import Adadelta as Adadelta
