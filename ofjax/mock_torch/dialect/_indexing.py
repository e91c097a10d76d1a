"""Indices and strides, as PyTorch reads them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.dialect import in_pytorch
from ofjax.core.dtype import DType
from ofjax.core.tensor.base import require_tensors
from ofjax.core.tensor.lens import view_through
from ofjax.functions import contraction, gathering, indexing, restriding, slicing, views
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


@in_pytorch(Tensor.view)
def _view(input: Tensor, *shape: Any, dtype: DType | None = None) -> Tensor:
    if dtype is None and not (shape and isinstance(shape[0], DType)):
        return views.view(input, *shape)
    return view_through(
        input,
        lambda x: views.view(x, *shape, dtype=dtype),
        lambda old, new: views.view(new, old.dtype),
    )


def einsum(equation: Any, *operands: Any) -> Tensor:
    """`flow.einsum`. Of one tensor, with nothing to sum, it is a view."""
    result = contraction.einsum(equation, *operands)
    source = operands[0] if len(operands) == 1 else None
    if not (isinstance(equation, str) and isinstance(source, Tensor) and result.ndim):
        return result
    if "..." in equation and "->" in equation and "..." not in equation.partition("->")[2]:
        return result  # It sums over the ellipsis, which NumPy refuses to.
    # NumPy gives a view too. With strides that are powers of two, each of the view's names the
    # source's axes that it runs along.
    probe = np.empty((2,) * source.ndim, np.uint8, order="F")
    if (shown := np.einsum(equation, probe)).base is not probe:
        return result
    view, bits = source, list(probe.strides)
    for stride in shown.strides:
        first, *others = [bit for bit in bits if bit & stride]
        view = view.movedim(bits.index(first), -1)
        bits.remove(first)
        for other in others:
            view = view.diagonal(0, bits.index(other), -1)
            bits.remove(other)
        bits.append(0)
    return view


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
