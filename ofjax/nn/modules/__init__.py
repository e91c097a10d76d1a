"""Layers. A module holds state and arguments, and a function in `functional` does the work."""

from ofjax.nn.modules import batchnorm as batchnorm, instancenorm as instancenorm, utils as utils
