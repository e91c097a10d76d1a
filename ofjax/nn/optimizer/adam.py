"""OneFlow's path to `optim.Adam`."""

from ofjax.optim import Adam as Adam
