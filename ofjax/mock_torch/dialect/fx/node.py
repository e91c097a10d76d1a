"""What a node of a traced graph is made of."""

from collections.abc import Callable

from ofjax.fx import Node as Node

Target = Callable | str
