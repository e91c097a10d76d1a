"""Tensors nested in tuples, lists and dicts. Unlike JAX's pytrees, dicts keep their order."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ofjax._tensor import Tensor
from ofjax.core.device import Device
from ofjax.core.dtype import DType

_CONSTANTS = (type(None), int, float, str, np.generic, DType, Device)

Skeleton = tuple[Any, Any, tuple]


def flatten(item: Any, tensors: list[Tensor]) -> Skeleton:
    """Append the item's tensors to a list, and return all else about it, which is hashable."""
    if isinstance(item, Tensor):
        tensors.append(item)
        return Tensor, None, ()
    if isinstance(item, dict):
        return type(item), tuple(item), tuple([flatten(child, tensors) for child in item.values()])
    if isinstance(item, tuple | list):
        return type(item), None, tuple([flatten(child, tensors) for child in item])
    if isinstance(item, _CONSTANTS):
        return type(item), item, ()
    raise TypeError(
        "a Graph takes and returns tensors, numbers, strings and None, nested in tuples, lists and "
        f"dicts, but got a {type(item).__name__}"
    )


def unflatten(skeleton: Skeleton, tensors: Iterator[Tensor]) -> Any:
    """Undo `flatten`, with other tensors."""
    kind, detail, skeletons = skeleton
    if kind is Tensor:
        return next(tensors)
    if issubclass(kind, _CONSTANTS):
        return detail
    children = [unflatten(child, tensors) for child in skeletons]
    if issubclass(kind, dict):
        mapping = kind()
        mapping.update(zip(detail, children))
        return mapping
    return kind(*children) if hasattr(kind, "_fields") else kind(children)
