"""Operators by namespace: those of `library.custom_op`, and none that are compiled."""

from types import SimpleNamespace
from typing import NoReturn

from ofjax.mock_torch.dialect import library


def load_library(path: str) -> NoReturn:
    """Raises `OSError`, after which torchvision goes on without its compiled part."""
    raise OSError(f"{path} is built for PyTorch, and cannot be loaded under mock_torch")


def __getattr__(name: str) -> SimpleNamespace:
    if name not in library.namespaces:
        raise AttributeError(name)
    return library.namespaces[name]
