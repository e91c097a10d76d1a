"""TorchScript's marks, which have no effect."""

from typing import Final as Final

from ofjax.jit import script

_overload_method = interface = script
