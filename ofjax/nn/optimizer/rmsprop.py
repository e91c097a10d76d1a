"""OneFlow's path to `optim.RMSprop`."""

from ofjax.optim import RMSprop as RMSprop
