"""The switch for ofjax's own GPU kernels, which is set as an attribute of this module.

Attributes:
    mode: With "auto", a kernel runs where it was measured to be faster than XLA. With "on", it
        runs wherever it can: under `OFJAX_ACCELERATOR=cpu`, in an interpreter. Or "off".

>>> flow.backends.pallas.mode
'auto'
"""

import sys
from types import ModuleType

from ofjax.backends.switch import Switch

mode: str


class _Module(ModuleType):
    mode = Switch("kernels", ("auto", "on", "off"))


# Python's way for a module to notice an assignment.
sys.modules[__name__].__class__ = _Module
