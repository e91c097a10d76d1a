"""Finding and counting values. Where the shape of a result depends on them, they are read."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ofjax.core import dtype as dtypes
from ofjax.core.dispatch.checks import provided
from ofjax.core.dispatch.dispatcher import dispatch, read
from ofjax.core.dtype import DType
from ofjax.core.size import axis_of, new_shape
from ofjax.core.tensor.base import (
    require_tensors,
)
from ofjax.core.tensor.view import contiguous_strides
from ofjax.engine.value import Scalar
from ofjax.functions.creation import SizeLike, tensor
from ofjax.functions.gathering import require_integers
from ofjax.functions.indexing import nonzero
from ofjax.functions.logic import eq, ne
from ofjax_ops import searching as ops

if TYPE_CHECKING:
    from ofjax._tensor import Tensor

_FEW = 16  # So many test elements, such as the tokens that end a text, need no sort.


def argwhere(input: Tensor, dtype: DType = dtypes.int32) -> Tensor:
    """`nonzero`, whose indices are int32 by default as in OneFlow."""
    return nonzero(input).to(dtype)


def searchsorted(
    sorted_sequence: Tensor,
    values: Tensor | Scalar,
    out_int32: bool = False,
    right: bool = False,
    *,
    side: str | None = None,
) -> Tensor:
    """Where to insert each value in a sorted row: before those equal to it, or `right` after.

    One row serves all values. Otherwise the two shapes may differ only in the last dimension.
    `side="right"` is another way to say `right`.

    >>> flow.searchsorted(flow.tensor([1, 3, 5]), flow.tensor([3, 6])).tolist()
    [1, 3]
    """
    require_tensors(sorted_sequence)
    if side not in (None, "right", "right" if right else "left"):
        raise RuntimeError(f"side is 'left' or 'right', and agrees with {right=}, but is {side!r}")
    right = right or side == "right"
    rows, shape = sorted_sequence._shape, tuple(np.shape(values))
    if not rows or (len(rows) > 1 and (len(rows), rows[:-1]) != (len(shape), shape[:-1])):
        raise RuntimeError(
            f"searchsorted cannot look for values of shape {shape} in rows of shape {rows}"
        )
    dtype = dtypes.int32 if out_int32 else dtypes.int64
    return dispatch(ops.searchsorted, sorted_sequence, values, right=bool(right), dtype=dtype.numpy)


def bucketize(
    input: Tensor, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """The bucket of each element, among sorted boundaries: `searchsorted` the other way round."""
    require_tensors(boundaries)
    if boundaries.ndim != 1:
        raise RuntimeError(f"the boundaries must be a vector, but have shape {boundaries._shape}")
    return searchsorted(boundaries, input, out_int32, right)


def isin(
    elements: Tensor | Scalar,
    test_elements: Tensor | Scalar,
    *,
    assume_unique: bool = False,
    invert: bool = False,
) -> Tensor:
    """Whether each element is among the test elements, or with `invert` whether it is not.

    Either may be a number. `assume_unique` is a hint without effect.
    """
    if isinstance(test_elements, Scalar):
        return ne(elements, test_elements) if invert else eq(elements, test_elements)
    if isinstance(elements, Scalar):
        return eq(test_elements, elements).any() ^ invert
    require_tensors(elements, test_elements)
    if test_elements.numel() <= _FEW:
        return eq(elements.unsqueeze(-1), test_elements.flatten()).any(-1) ^ invert
    known = test_elements.flatten().sort().values
    is_found = searchsorted(known, elements) < searchsorted(known, elements, right=True)
    return (is_found & ~elements.isnan()) ^ invert


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int | None = None) -> Tensor:
    """How often each integer from 0 up occurs in a vector, or the sum of its weights.

    >>> flow.bincount(flow.tensor([1, 3, 1])).tolist()
    [0, 2, 0, 1]
    """
    require_integers("bincount's input", input)
    require_tensors(optional=[weights])
    weights = input.new_ones(input._shape, dtype=dtypes.int64) if weights is None else weights
    if input.ndim != 1 or weights._shape != input._shape:
        raise RuntimeError(
            f"bincount needs a vector and as many weights, not {input._shape} and {weights._shape}"
        )
    elements = read(input, for_every_rank=True)
    if (lowest := min(elements.min(initial=0), minlength or 0)) < 0:
        raise RuntimeError(f"bincount takes no negative element or minlength, such as {lowest}")
    length = max(int(elements.max()) + 1 if elements.size else 0, minlength or 0)
    return weights.new_zeros(length).index_add(0, input, weights)


def histc(input: Tensor, bins: int = 100, min: Scalar = 0, max: Scalar = 0) -> Tensor:
    """Count the elements in equal bins from `min` to `max`, by default over their own range."""
    require_tensors(input)
    if bins < 1 or not -math.inf < min <= max < math.inf or not input.is_floating_point():
        raise RuntimeError(f"histc cannot count {input.dtype} in {bins} bins from {min} to {max}")
    if min == max:
        input = provided(input.isfinite(), input, RuntimeError("histc: the range is not finite"))
    return dispatch(ops.histc, input.detach(), min, max, bins=bins)


def _slices(input: Tensor, dim: int | None) -> np.ndarray:
    require_tensors(input)
    elements = read(input.float() if input.dtype is dtypes.bfloat16 else input, for_every_rank=True)
    return elements.ravel() if dim is None else np.moveaxis(elements, axis_of(dim, input.ndim), 0)


def _groups(
    input: Tensor,
    dim: int | None,
    firsts: np.ndarray,
    inverse: np.ndarray,
    wanted: tuple[bool, bool],
    dtype: DType,
) -> Any:
    """The first slice of each group and, as wanted, each slice's group and each group's size."""
    source = input.detach().flatten() if dim is None else input.detach()
    values = source.index_select(dim or 0, tensor(firsts, device=input._place.whole))
    extras = inverse.reshape(input._shape if dim is None else -1), np.bincount(inverse.ravel())
    chosen = [
        tensor(extra, dtype, input._place.whole) for extra in itertools.compress(extras, wanted)
    ]
    return (values, *chosen) if chosen else values


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dtype: DType = dtypes.int32,
    *,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`: in order, or else as they first occur.

    If asked, also each element's position among them, and how often each occurs, as `dtype`.

    >>> [part.tolist() for part in flow.unique(flow.tensor([3, 1, 3]), return_counts=True)]
    [[1, 3], [1, 2]]
    """
    axis = None if dim is None else 0
    _, firsts, inverse = np.unique(_slices(input, dim), True, True, axis=axis, equal_nan=False)
    if not sorted:
        firsts, inverse = np.unique(firsts[inverse], return_inverse=True)
    return _groups(input, dim, firsts, inverse, (return_inverse, return_counts), dtype)


def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """`unique`, for runs of equal neighbours. The positions and counts are int64."""
    slices = _slices(input, dim)
    is_first = np.ones(len(slices), bool)
    is_first[1:] = (slices[1:] != slices[:-1]).any(tuple(range(1, slices.ndim)))
    wanted = return_inverse, return_counts
    return _groups(
        input, dim, np.flatnonzero(is_first), is_first.cumsum() - 1, wanted, dtypes.int64
    )


def unravel_index(indices: Tensor, shape: SizeLike) -> tuple[Tensor, ...]:
    """For positions in a flattened tensor of this shape, their index along each dimension."""
    require_integers("unravel_index's indices", indices)
    sizes = new_shape((shape,))
    return tuple(
        indices.long().div(stride, rounding_mode="floor").remainder(size)
        for size, stride in zip(sizes, contiguous_strides(sizes))
    )
