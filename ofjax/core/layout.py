"""Layouts and memory formats. They are hints: ofjax picks the order in memory by itself."""

from enum import Enum


class _Named(Enum):
    def __repr__(self) -> str:
        return f"oneflow.{self.name}"

    __str__ = __repr__


class Layout(_Named):
    """How a tensor is stored. Every tensor is `flow.strided`."""

    strided = 0


class MemoryFormat(_Named):
    """A wish for the order of a tensor's elements in memory."""

    contiguous_format = 0
    channels_last = 1
    preserve_format = 2


def check_hint(name: str, value: object) -> None:
    """Refuse a value that a hint cannot have."""
    kind = {"layout": Layout, "memory_format": MemoryFormat}.get(name, object)
    if not (value is None or isinstance(value, kind)):
        raise TypeError(f"{name} must be a oneflow.{name}, not {value!r}")
