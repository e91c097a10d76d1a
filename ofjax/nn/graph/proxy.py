"""The classes in which OneFlow wraps a Graph's modules and tensors, for `isinstance`.

Here a Graph holds the modules themselves, so nothing is an instance of these.
"""

from typing import NoReturn


class Proxy:
    """The base class of the wrappers."""

    def __init__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("ofjax wraps nothing in a Graph: use the module or the tensor itself")


class ProxyModule(Proxy):
    """OneFlow's wrapper of a module."""


class ProxyTensor(Proxy):
    """OneFlow's wrapper of a parameter or a buffer."""
