"""Switches for convolutions on a GPU, which are set as attributes of this module.

Attributes:
    allow_tf32: Whether float32 operands may be rounded to a mantissa of 10 bits.
    deterministic: Whether every op on a GPU must repeat its bits, which costs speed.
    benchmark: A hint. XLA always times cuDNN's algorithms.
"""

import sys
from types import ModuleType

from ofjax.backends.switch import Switch

allow_tf32: bool
deterministic: bool
benchmark = False


def set_reserved_mem_mbytes(val: int) -> None:
    """A hint without effect: XLA plans cuDNN's workspace with the rest of a step's memory."""


def enable_fused_normalization_add_relu(val: bool) -> None:
    """A hint without effect: XLA fuses these by itself."""


def enable_conv_heuristic_search_algo(val: bool) -> None:
    """A hint without effect: XLA always times cuDNN's algorithms."""


class _Module(ModuleType):
    allow_tf32 = Switch("tf32_convolutions")
    deterministic = Switch("deterministic")


# Python's way for a module to notice an assignment.
sys.modules[__name__].__class__ = _Module
