"""The few of PyTorch's inner names that libraries touch on their usual paths."""

from enum import Enum


class DispatchKey(Enum):
    """The keys that torchvision names as it is imported."""

    AutocastCPU, AutocastCUDA, AutocastXPU = range(3)


def DispatchKeySet(key: DispatchKey) -> frozenset[DispatchKey]:
    """A set of one key. Nothing takes it."""
    return frozenset([key])


def _get_tracing_state() -> None:
    """None: `jit.trace` never runs."""


def _log_api_usage_once(api: str) -> None:
    """A hint without effect."""
