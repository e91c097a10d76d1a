"""What `compile` makes of a module."""

from ofjax._compile import OptimizedModule as OptimizedModule
