"""PyTorch's registry of containers. ofjax opens dicts and dataclasses without one."""

from typing import Any


def register_pytree_node(cls: type, *args: Any, **kwargs: Any) -> None:
    """A hint without effect: nothing reads the registry."""


Context = Any
SUPPORTED_NODES: dict[type, Any] = {}
