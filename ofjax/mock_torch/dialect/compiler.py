"""Questions and advice for PyTorch's compiler. ofjax's own needs no advice."""

from collections.abc import Callable
from typing import Any

from ofjax.core.context import context


def is_compiling() -> bool:
    """Whether ops are being recorded, as for a Graph, so that values cannot be read."""
    return context.capture is not None


def is_exporting() -> bool:
    """False: `torch.export` never runs."""
    return False


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Callable:
    """A decorator that changes nothing, with or without its parentheses."""
    return disable if fn is None else fn


def reset() -> None:
    """A hint without effect."""


allow_in_graph = assume_constant_result = disable
cudagraph_mark_step_begin = reset
is_dynamo_compiling = is_compiling
