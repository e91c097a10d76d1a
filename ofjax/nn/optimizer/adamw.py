"""OneFlow's path to `optim.AdamW`."""

from ofjax.optim import AdamW as AdamW
