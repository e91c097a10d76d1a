"""Turning samples into a batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ofjax._tensor import Tensor
from ofjax.functions.creation import tensor
from ofjax.functions.shape import stack


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack the samples' tensors, arrays and numbers, keeping the dicts and lists around them.

    Python floats become float64, and strings stay a list.

    >>> from oneflow.utils.data import default_collate
    >>> default_collate([{"x": np.zeros(3), "y": 1}, {"x": np.ones(3), "y": 0}])["y"]
    tensor([1, 0], dtype=oneflow.int64)
    """
    first = batch[0]
    if isinstance(first, str | bytes):
        return list(batch)
    if isinstance(first, Tensor):
        return stack(batch)
    if isinstance(first, np.ndarray | np.generic | int | float):
        _require_one("shape", [np.shape(sample) for sample in batch])
        return tensor(np.array(batch))
    if isinstance(first, Mapping):
        return {key: default_collate([sample[key] for sample in batch]) for key in first}
    if isinstance(first, Sequence):
        _require_one("length", [len(sample) for sample in batch])
        return like(first, [default_collate(column) for column in zip(*batch)])
    raise TypeError(
        "a sample must be made of tensors, arrays, numbers, strings, dicts and lists, but holds a "
        f"{type(first).__name__}. Convert it, or give the loader a collate_fn."
    )


def default_convert(sample: Any) -> Any:
    """Turn the arrays of one sample into tensors, keeping the dicts and lists around them."""
    if isinstance(sample, np.ndarray | np.generic) and sample.dtype.kind not in "OSU":
        return tensor(np.asarray(sample))
    if isinstance(sample, Mapping):
        return {key: default_convert(value) for key, value in sample.items()}
    if isinstance(sample, tuple | list):
        return like(sample, [default_convert(field) for field in sample])
    return sample


def like(sample: Any, fields: list) -> Any:
    """The fields as a named tuple of the sample's type if it is one, and otherwise as a list."""
    return type(sample)(*fields) if hasattr(sample, "_fields") else fields


def _require_one(what: str, values: list[Any]) -> None:
    first, *others = dict.fromkeys(values)
    if others:
        raise RuntimeError(
            f"the samples of a batch must have one {what}, not {first} and {others[0]}"
        )
