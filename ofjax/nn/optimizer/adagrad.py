"""OneFlow's path to `optim.Adagrad`."""

from ofjax.optim import Adagrad as Adagrad
