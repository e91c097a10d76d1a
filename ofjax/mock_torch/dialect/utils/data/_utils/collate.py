"""Collation that keeps the samples' own types of mapping."""

import copy
import functools
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

from ofjax.utils.data import collate


def _shaped_like(sample: Any, result: Any) -> Any:
    """`result`, with each dict in it turned into the mapping that `sample` has in that place."""
    if isinstance(sample, Mapping):
        items = {key: _shaped_like(sample[key], item) for key, item in result.items()}
        if not isinstance(sample, MutableMapping):
            try:
                return type(sample)(items)  # type: ignore[call-arg]
            except TypeError:
                return items
        twin = copy.copy(sample)
        twin.update(items)
        return twin
    if not isinstance(sample, tuple | list):
        return result
    # In PyTorch, the strings in one position of the samples stay the tuple that `zip` made.
    fields = [
        tuple(item) if isinstance(own, str | bytes) and item is not own else _shaped_like(own, item)
        for own, item in zip(sample, result)
    ]
    return collate.like(sample, fields)


# A loader sees what this wraps, and then gathers the rows of a TensorDataset in one op.
@functools.wraps(collate.default_collate, assigned=())
def default_collate(batch: Sequence[Any]) -> Any:
    """Stack the samples' tensors, arrays and numbers, keeping the containers around them."""
    return _shaped_like(batch[0], collate.default_collate(batch))


def default_convert(data: Any) -> Any:
    """Turn the arrays of one sample into tensors, keeping the containers around them."""
    return _shaped_like(data, collate.default_convert(data))
