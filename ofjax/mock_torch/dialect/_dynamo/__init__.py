"""The older names of `torch.compiler`."""

from typing import Any

from ofjax.mock_torch.dialect.compiler import (
    allow_in_graph as allow_in_graph,
    assume_constant_result as assume_constant_result,
    disable as disable,
    is_compiling as is_compiling,
    reset as reset,
)


def mark_static_address(t: Any, guard: bool = False) -> None:
    """A hint without effect: no program depends on an address."""
