"""OneFlow's path to `optim.LAMB`."""

from ofjax.optim import LAMB as LAMB
