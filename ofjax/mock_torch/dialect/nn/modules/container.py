"""PyTorch's containers of parameters."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any

from ofjax import nn
from ofjax._tensor import Tensor


class ParameterList(nn.ParameterList):
    """A list whose parameters are registered."""

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__(values)

    def _slice(self, names: list[str]) -> "ParameterList":
        return ParameterList(super()._slice(names))


class ParameterDict(nn.ParameterDict):
    """A dict whose parameters are registered. Their order decides that of an optimizer's state."""

    def update(self, members: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        """Add or replace items. Those of a plain dict are taken in the order of their names."""
        if isinstance(members, Mapping) and not isinstance(members, OrderedDict):
            members = [(name, members[name]) for name in sorted(members)]
        super().update(members)
