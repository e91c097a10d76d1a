"""Indices and strides, as PyTorch reads them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.dialect import in_pytorch
from ofjax.core.tensor.base import require_tensors
from ofjax.functions import gathering, indexing, restriding, slicing, views
from ofjax.functions.creation import SizeLike, zeros


def _is_flag(item: Any) -> bool:
    if isinstance(item, Tensor):
        return not item._shape and item.dtype in (dtypes.bool, dtypes.uint8)
    return type(item) in (bool, np.bool_)


def _with_flags_as_indices(input: Tensor, key: tuple) -> tuple[Tensor, tuple]:
    """True and False each index a new dimension of size 1, and broadcast with other indices."""
    widening: list[Any] = []
    for item in key:
        if _is_flag(item) or item is Ellipsis:
            widening.append(item if item is Ellipsis else None)
        elif item is not None:
            is_mask = str(getattr(item, "dtype", "")).endswith(("bool", "uint8"))
            widening += [slice(None)] * (item.ndim if is_mask else 1)
    where = input._place.whole
    key = tuple(
        zeros(int(bool(x)), dtype=dtypes.int64, device=where) if _is_flag(x) else x for x in key
    )
    return indexing.getitem(input, tuple(widening)), key


@in_pytorch(Tensor.__getitem__)
def _getitem(input: Tensor, key: Any) -> Tensor:
    if type(key) is tuple and len(key) > 1 and any(map(_is_flag, key)):
        input, key = _with_flags_as_indices(input, key)
    return indexing.getitem(input, key)


@in_pytorch(Tensor.__setitem__)
def _setitem(input: Tensor, key: Any, value: Any) -> None:
    if type(key) is tuple and len(key) > 1 and any(map(_is_flag, key)):
        input, key = _with_flags_as_indices(input, key)
    indexing.setitem(input, key, value)


@in_pytorch(Tensor.index_select)
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The slices along `dim` that `index` lists. A 0-d index lists one."""
    require_tensors(index)
    return gathering.index_select(input, dim, views.atleast_1d(index))


def _from_own_offset(restride: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def as_strided(
        input: Tensor, size: SizeLike, stride: SizeLike, storage_offset: int | None = None
    ) -> Tensor:
        """The storage in this geometry, by default from the input's own offset."""
        offset = views.storage_offset(input) if storage_offset is None else storage_offset
        return restride(input, size, stride, offset)

    return as_strided


as_strided = in_pytorch(Tensor.as_strided)(_from_own_offset(slicing.as_strided))
as_strided_ = in_pytorch(Tensor.as_strided_)(_from_own_offset(restriding.as_strided_))
