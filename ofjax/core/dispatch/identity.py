"""Names an op with its static arguments by content, so that every process finds the same name."""

import os
import sys
from enum import Enum
from functools import lru_cache
from typing import Any

import numpy as np

from ofjax.engine.kernel import Identity, digest
from ofjax_ops.declaration import Op

_PLAIN = (type(None), int, float, complex, str, range, Enum, np.dtype, np.generic)
_LIBRARIES = ("ofjax", "ofjax_ops", "jax")


@lru_cache(maxsize=2048)
def identity_of(parts: tuple) -> Identity:
    """The name of these parts together. An op at new sizes finds it in the cache."""
    nameless: list[Any] = []
    return Identity(digest(content_of(parts, nameless)), (), not nameless)


def content_of(item: Any, nameless: list[Any]) -> Any:
    """Something whose `repr` says all that there is to say about the item.

    A user's function, or a closure, cannot be described. It gets a name that nothing else has, and
    is added to `nameless`.
    """
    if isinstance(item, _PLAIN):
        return item
    if isinstance(item, tuple):
        return type(item).__name__, *[content_of(member, nameless) for member in item]
    if isinstance(item, Op):
        traits = item.family, item.cast, item.uncast, item.precision, item.wraps
        return content_of(item.function, nameless), traits
    if isinstance(identity := getattr(item, "identity", None), Identity):
        nameless += [] if identity.is_portable else [item]
        return identity
    if name := _library_name(item):
        return name
    nameless.append(item)
    return os.urandom(16)


def _library_name(function: Any) -> str | None:
    module, name = getattr(function, "__module__", ""), getattr(function, "__name__", "")
    if str(module).partition(".")[0] not in _LIBRARIES:
        return None
    found = getattr(sys.modules.get(module), name, None)
    is_named = found is function or (isinstance(found, Op) and found.function is function)
    return f"{module}.{name}" if is_named else None
