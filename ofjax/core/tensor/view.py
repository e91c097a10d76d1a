"""Views: how a tensor's elements are taken from its storage.

A view is a chain of steps (see `ofjax_ops.views`), which XLA can fuse and shard. The strides and
the offset move no data: they are what users see, and they decide whether `view()` is allowed.
"""

from __future__ import annotations

import math
import weakref
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ofjax.engine.value import Shape, Value
from ofjax_ops.views import Step, Steps

_new = tuple.__new__  # `View(...)` is a call in Python, and takes three times as long.


@lru_cache(maxsize=1024)
def contiguous_strides(shape: Shape) -> Shape:
    """The strides of row-major order."""
    return tuple(math.prod(max(size, 1) for size in shape[i + 1 :]) for i in range(len(shape)))


class View(NamedTuple):
    """A geometry, and the steps that lead to it. The methods take valid, non-negative arguments.

    For a global tensor, `taken` may hold a value of the storage, and what the view shows of it.
    """

    shape: Shape
    strides: Shape
    offset: int = 0
    steps: Steps = ()
    starts: tuple[Any, ...] = ()
    taken: tuple[weakref.ref[Value], Value] | None = None

    @property
    def is_contiguous(self) -> bool:
        return _is_contiguous(self.shape, self.strides)

    @property
    def overlaps(self) -> bool:
        """Whether several elements may be one in memory, as after `expand` or `unfold`."""
        return _overlaps(self.shape, self.strides)

    def _then(
        self, step: Step, shape: Shape, strides: Shape, skipped: int = 0, *start: int | Value
    ) -> View:
        _, _, offset, steps, starts, _ = self
        return _new(View, (shape, strides, offset + skipped, (*steps, step), starts + start, None))

    def reshape(self, shape: Shape) -> View | None:
        """None if no strides can show the elements in this shape."""
        strides = _reshaped_strides(self.shape, self.strides, shape)
        return None if strides is None else self._then(("reshape", shape), shape, strides)

    def unsqueeze(self, axis: int) -> View:
        stride = self.shape[axis] * self.strides[axis] if axis < len(self.shape) else 1
        shape = _spliced(self.shape, axis, axis, 1)
        return self._then(("reshape", shape), shape, _spliced(self.strides, axis, axis, stride))

    def squeeze(self, axes: Shape) -> View:
        kept = [axis for axis, size in enumerate(self.shape) if size != 1 or axis not in axes]
        shape = _picked(self.shape, kept)
        return self._then(("reshape", shape), shape, _picked(self.strides, kept))

    def permute(self, axes: Shape) -> View:
        return self._then(("permute", axes), _picked(self.shape, axes), _picked(self.strides, axes))

    def expand(self, shape: Shape) -> View:
        added = len(shape) - len(self.shape)
        axes = zip(self.strides, self.shape, shape[added:])
        strides = (0,) * added + tuple(stride if old == new else 0 for stride, old, new in axes)
        return self._then(("expand", shape), shape, strides)

    def select(self, axis: int, index: int | Value) -> View:
        """In a Graph the index may be a value, which the offset cannot include."""
        skipped = 0 if isinstance(index, Value) else index * self.strides[axis]
        shape, strides = (_spliced(items, axis, axis + 1) for items in (self.shape, self.strides))
        return self._then(("select", axis), shape, strides, skipped, index)

    def slice(self, axis: int, start: int, length: int, stride: int = 1) -> View:
        if stride == 1 and length == self.shape[axis]:
            return self
        shape = _spliced(self.shape, axis, axis + 1, length)
        strides = _spliced(self.strides, axis, axis + 1, stride * self.strides[axis])
        step = ("slice", axis, length, stride)
        return self._then(step, shape, strides, start * self.strides[axis], start)

    def diagonal(self) -> View:
        """The main diagonal of the last two axes, which are equally long."""
        strides = (*self.strides[:-2], sum(self.strides[-2:]))
        return self._then(("diagonal",), self.shape[:-1], strides)

    def unfold(self, axis: int, size: int, stride: int) -> View:
        count = (self.shape[axis] - size) // stride + 1
        shape = (*_spliced(self.shape, axis, axis + 1, count), size)
        strides = _spliced(self.strides, axis, axis + 1, stride * self.strides[axis])
        return self._then(("unfold", axis, size, stride), shape, (*strides, self.strides[axis]))

    def restride(self, shape: Shape, strides: Shape, skipped: int) -> View:
        """Any geometry within a contiguous view."""
        return self._then(("strided", shape, strides, skipped), shape, strides, skipped)

    def after(self, earlier: View | None) -> View:
        """This view, with the steps that led to its starting point in front.

        Like steps merge, so that a loop which views a view does not grow the chain.
        """
        if earlier is None or not earlier.steps:
            return self
        steps, starts = earlier.steps + self.steps, earlier.starts + self.starts
        before, beyond = earlier.steps[:-1], self.steps[1:]
        match earlier.steps[-1:] + self.steps[:1]:
            case [("reshape", _), ("reshape", _)]:
                steps = before + self.steps
            case [("permute", first), ("permute", second)]:
                steps = (*before, ("permute", _picked(first, second)), *beyond)
            case [("slice", axis, _, stride), ("slice", same, length, by)] if axis == same:
                steps = (*before, ("slice", axis, length, stride * by), *beyond)
                start = earlier.starts[-1] + stride * self.starts[0]
                starts = (*earlier.starts[:-1], start, *self.starts[1:])
        return _new(View, (self.shape, self.strides, self.offset, steps, starts, None))

    def without_steps(self) -> View:
        """The geometry alone, from which further steps start."""
        return _new(View, (self.shape, self.strides, self.offset, (), (), None))


@lru_cache(maxsize=1024)
def whole_view(shape: Shape) -> View:
    """The geometry of a tensor that is no view."""
    return View(shape, contiguous_strides(shape))


def _spliced(items: Shape, start: int, stop: int, *new: int) -> Shape:
    return items[:start] + new + items[stop:]


def _picked(items: Shape, positions: Shape | list[int]) -> Shape:
    return tuple(map(items.__getitem__, positions))


@lru_cache(maxsize=1024)
def _is_contiguous(shape: Shape, strides: Shape) -> bool:
    axes = zip(shape, strides, contiguous_strides(shape))
    return 0 in shape or all(size == 1 or got == want for size, got, want in axes)


@lru_cache(maxsize=1024)
def _overlaps(shape: Shape, strides: Shape) -> bool:
    reach = 0
    for stride, size in sorted(zip(map(abs, strides), shape)):
        if size > 1 and stride <= reach:
            return 0 not in shape
        reach += stride * (size - 1)
    return False


@lru_cache(maxsize=1024)
def _reshaped_strides(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    if _is_contiguous(shape, strides):
        return contiguous_strides(new_shape)
    # NumPy has the same rule. The stand-in's elements are never touched.
    stand_in = np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), shape, strides)
    try:
        return np.reshape(stand_in, new_shape, copy=False).strides
    except ValueError:
        return None
