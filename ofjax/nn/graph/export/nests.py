"""Arguments and results as JSON, with a number in the place of each tensor."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ofjax._tensor import Tensor


def outlined(nest: Any, tensors: list[Tensor]) -> Any:
    """The outline of a nest. Its tensors are added to the list.

    No class survives the trip: a named tuple becomes a tuple, and a dataclass a dict.
    """
    if isinstance(nest, Tensor):
        tensors.append(nest)
        return {"tensor": len(tensors) - 1}
    if dataclasses.is_dataclass(nest) and not isinstance(nest, Mapping):
        nest = {field.name: getattr(nest, field.name) for field in dataclasses.fields(nest)}
    if isinstance(nest, Mapping):
        return {"dict": [[outlined(k, tensors), outlined(x, tensors)] for k, x in nest.items()]}
    if isinstance(nest, list | tuple):
        return {"list" if isinstance(nest, list) else "tuple": [outlined(x, tensors) for x in nest]}
    if isinstance(nest, np.generic):
        return nest.item()
    return nest if isinstance(nest, int | float | str | None) else str(nest)


def outlined_call(args: tuple, kwargs: Mapping[str, Any]) -> tuple[Any, list[Tensor]]:
    """The outline and the tensors of a call, whose keywords may come in any order."""
    tensors: list[Tensor] = []
    return outlined([args, dict(sorted(kwargs.items()))], tensors), tensors


def filled(outline: Any, tensors: Sequence[Any]) -> Any:
    """The nest again, with other tensors."""
    match outline:
        case {"tensor": position}:
            return tensors[position]
        case {"dict": pairs}:
            return {filled(key, tensors): filled(item, tensors) for key, item in pairs}
        case {"list": items}:
            return [filled(item, tensors) for item in items]
        case {"tuple": items}:
            return tuple(filled(item, tensors) for item in items)
    return outline
