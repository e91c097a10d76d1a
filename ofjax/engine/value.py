"""Immutable arrays, computed or still pending, and their static descriptions."""

from __future__ import annotations

import sys
import weakref
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import jax
import numpy as np

from ofjax.engine.cluster import world
from ofjax.engine.padding.data import Padded
from ofjax.engine.place import META, GlobalLayout, Location

if TYPE_CHECKING:
    from ofjax.engine.queue import Queue

# Scoping this flag silently truncates int64, and breaks under a user's own jax.jit.
jax.config.update("jax_enable_x64", True)

Shape = tuple[int, ...]
Scalar = bool | int | float
Number = Scalar | complex
# The logical axis that stands at each physical position. None is the logical order itself.
Order = tuple[int, ...] | None

_OWN_ORDER = "<" if sys.byteorder == "little" else ">"


def require_x64() -> None:
    """Refuse to go on if JAX would cut 64-bit numbers to 32 bits, which it does in silence."""
    if not jax.enable_x64.value:
        raise RuntimeError(
            "ofjax needs JAX's 64-bit types, but they were turned off after it was imported. Call "
            'jax.config.update("jax_enable_x64", True), or use ofjax outside jax.enable_x64(False).'
        )


def plain(dtype: np.dtype) -> np.dtype:
    """Keys hash how a dtype prints, and one from a file may print as `<f4` and not `float32`."""
    return np.dtype(dtype.type) if getattr(dtype, "byteorder", "=") == _OWN_ORDER else dtype


class Spec:
    """Everything static about a value. Interned, so that cache keys hash by identity.

    A Python scalar has no `place`: it goes wherever its op runs.
    """

    __slots__ = ("__weakref__", "dtype", "order", "place", "shape")
    _interned: ClassVar[weakref.WeakValueDictionary[tuple, Spec]] = weakref.WeakValueDictionary()

    shape: Shape
    dtype: np.dtype
    place: Location | None
    order: Order

    def __new__(
        cls, shape: Shape, dtype: np.dtype, place: Location | None, order: Order = None
    ) -> Spec:
        key = (shape, dtype, place, order)
        spec = cls._interned.get(key)
        if spec is None:
            spec = super().__new__(cls)
            spec.shape, spec.dtype, spec.place, spec.order = shape, plain(dtype), place, order
            spec = cls._interned.setdefault(key, spec)
        return spec

    @property
    def physical_shape(self) -> Shape:
        return self.shape if self.order is None else tuple(self.shape[axis] for axis in self.order)

    @property
    def global_layout(self) -> GlobalLayout:
        """The place of a spec that is known to be global."""
        assert isinstance(self.place, GlobalLayout)
        return self.place

    def piece_shape(self, rank: int = world.RANK) -> Shape:
        """The physical shape of what a rank holds of a global array, with its axes of addends."""
        box = self.global_layout.box(self.shape, rank)
        lengths = [len(box[dim]) for dim in self.order or range(len(box))]
        return (*lengths, *[1] * len(self.global_layout.addends))

    def at(self, place: Location) -> Spec:
        return Spec(self.shape, self.dtype, place, self.order)

    def logical(self) -> Spec:
        return Spec(self.shape, self.dtype, self.place)

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


SCALAR_SPECS: dict[type, Spec] = {
    bool: Spec((), np.dtype(np.bool_), None),
    int: Spec((), np.dtype(np.int64), None),
    float: Spec((), np.dtype(np.float64), None),
    complex: Spec((), np.dtype(np.complex128), None),
}


def inverse(permutation: tuple[int, ...]) -> tuple[int, ...]:
    """The permutation that undoes this one."""
    return tuple(map(permutation.index, range(len(permutation))))


def rearrange(array: Any, held: Order, wanted: Order) -> Any:
    """Move a NumPy or JAX array from one axis order to another, adding broadcast axes in front."""
    if held == wanted or array.ndim == 0:
        return array
    if held is not None:
        array = array.transpose(inverse(held))
    if wanted is not None:
        array = array.reshape((1,) * (len(wanted) - array.ndim) + array.shape).transpose(wanted)
    return array


def compact(array: np.ndarray) -> np.ndarray:
    """The array, or a copy if it is a view that would keep far more memory alive."""
    return array.copy() if getattr(array.base, "nbytes", 0) > 2 * array.nbytes else array


class Value:
    """An array that never changes.

    While it is pending, `queue` is the queue that will compute it, in `slot`. Afterwards `data`
    is a NumPy or JAX array in the spec's physical order, perhaps `Padded`, or the exception that
    prevented it. No two values hold the same JAX array, so a value that nobody refers to may give
    its buffer away.
    `sharding.py` says what the data of a global value is, and `lineage.py` what its lineage is.
    """

    __slots__ = ("__weakref__", "data", "lineage", "queue", "slot", "spec")

    def __init__(
        self, spec: Spec, data: Any = None, queue: Queue | None = None, slot: int = -1
    ) -> None:
        self.spec = spec
        self.data = data
        self.queue = queue
        self.slot = slot
        self.lineage = 0

    def computed(self) -> Any:
        """The physical array, running its queue first if need be."""
        if type(data := self.stored()) is Padded:
            data = self.data = data.exact()
        return data

    def stored(self) -> Any:
        """As `computed`, but perhaps `Padded`."""
        if (queue := self.queue) is not None:
            queue.flush(self.slot)
        if isinstance(self.data, Exception):
            raise self.data.with_traceback(None)
        return self.data

    def to_numpy(self) -> np.ndarray:
        """The elements in logical order. This is no copy, so it must not be written to."""
        assert not isinstance(self.spec.place, GlobalLayout) or self.spec.place.is_whole
        return rearrange(np.asarray(self.stored()), self.spec.order, None)


class Zeros(Value):
    """A value known to be all zeros. It takes no memory, and adding to it can be skipped."""

    __slots__ = ()

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec, _broadcast_zero(spec))

    def __new__(cls, spec: Spec) -> Any:
        return Meta(spec) if spec.place == META else super().__new__(cls)


class Meta(Value):
    """A value on the meta device. It can be stored, and an op can take it, but nothing reads it."""

    __slots__ = ()

    def computed(self) -> NoReturn:
        raise RuntimeError(
            f"this {self.spec} is on the meta device, so it has no elements to read or to copy. "
            "To give a module real tensors, call to_empty(device=...), and then fill them."
        )

    to_numpy = computed


class Offloaded(Value):
    """A value of an accelerator's, whose elements wait in the host's memory."""

    __slots__ = ()


@lru_cache(maxsize=1024)
def _broadcast_zero(spec: Spec) -> np.ndarray | None:
    zero = np.zeros((), spec.dtype)
    if not isinstance(spec.place, GlobalLayout):
        return np.broadcast_to(zero, spec.physical_shape)
    return np.broadcast_to(zero, spec.piece_shape()) if spec.place.is_here else None
