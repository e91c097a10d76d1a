"""Kernels: pure functions at fixed input specs, ready for any executor."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ofjax.engine.diagnostics import spans
from ofjax.engine.host.evaluator import NumpyFunction
from ofjax.engine.padding.axes import Dims, bounds, resized
from ofjax.engine.place import Location
from ofjax.engine.tracing.costs import Cost, CostFormula, ElementwiseCost
from ofjax.engine.tracing.jitting import ArrayFunction, jit_named, traced
from ofjax.engine.tracing.template import Template
from ofjax.engine.value import Order, Shape, Spec, inverse, rearrange

OrderOf = Callable[[int, int], Order]
"""From the position and the rank of a result, to the axis order in which it is returned."""


def digest(*parts: object) -> int:
    """A 128-bit hash of how the parts print. Python's own hash of a string differs by process."""
    return digest_of_bytes(repr(parts).encode())


def digest_of_bytes(*parts: bytes) -> int:
    """As `digest`, without the time that printing takes."""
    return int.from_bytes(hashlib.blake2b(b"".join(parts), digest_size=16).digest())


class Identity(NamedTuple):
    """What a kernel's function is, in terms that print alike in every process.

    Attributes:
        structure: All that decides it besides the specs of the operands and `sizes`.
        sizes: Its static arguments that are sizes.
        is_portable: False if it has a part that no other process would know by that name.
    """

    structure: object
    sizes: Any = ()
    is_portable: bool = True


class Sizing(NamedTuple):
    """A kernel's `sizes` in a padded program, and those of its members."""

    dims: Dims
    members: Sequence[Sizing | None] = ()


class Kernel:
    """A function from physical arrays to physical arrays, at fixed input specs.

    Attributes:
        members: The kernels that it is made of, if it is a recording.
        origin: The op that it was made from, if it gives that op's results and nothing else.
    """

    origin: Any = None
    outputs: tuple[Spec, ...]
    members: Sequence[Kernel] = ()

    def __init__(
        self,
        name: str,
        identity: Identity,
        function: ArrayFunction,
        inputs: Sequence[Spec],
        place: Location,
    ) -> None:
        self.name = name
        self.inputs = tuple(inputs)
        self.place = place
        self.identity = identity
        self._function = function

    @cached_property
    def structure(self) -> int:
        """Equal for kernels that differ only in their sizes."""
        kinds = [(len(s.shape), s.dtype, s.place, s.order) for s in self.inputs]
        return digest(self.name, self.identity.structure, kinds, self.place)

    @cached_property
    def key(self) -> int:
        """Equal for kernels that compute the same, in any process. Programs are cached by it."""
        return digest(self.structure, self.identity.sizes, [spec.shape for spec in self.inputs])

    @cached_property
    def label(self) -> str:
        return spans.op_label(self.name, self.inputs)

    @cached_property
    def staged(self) -> Any:
        """Adds the kernel to the JAX program being traced."""
        return jit_named(self.name, self._function)

    @cached_property
    def numpy_function(self) -> NumpyFunction:
        return NumpyFunction(self._jaxpr)

    @cached_property
    def _jaxpr(self) -> Any:
        return traced(self.staged, [(spec.physical_shape, spec.dtype) for spec in self.inputs])

    def run_on_numpy(self, *arrays: np.ndarray) -> list[np.ndarray]:
        return self.numpy_function(*arrays)

    @cached_property
    def cost(self) -> Cost:
        return CostFormula(self._jaxpr).at(lambda size: size.example)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The numbers that tell it from other kernels of its structure. Here they are one hash."""
        return (self.key % 2**62,)

    @cached_property
    def packed_sizes(self) -> bytes:
        """Its `sizes` and then its members', as int64. Bytes join far faster than tuples do."""
        own = np.array(self.sizes, np.int64).tobytes()
        return b"".join([own, *[member.packed_sizes for member in self.members]])

    @cached_property
    def packed_key(self) -> bytes:
        return self.key.to_bytes(16)

    @property
    def rigid(self) -> Collection[int]:
        """The positions of the `sizes` that cannot be padded."""
        return (0,)


class PaddableKernel(Kernel):
    """A kernel whose `sizes` start with the physical axes of its operands, and then its results."""

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(chain(*[spec.physical_shape for spec in (*self.inputs, *self.outputs)]))

    @property
    def rigid(self) -> Collection[int]:
        return ()

    @property
    def lengths(self) -> Collection[int]:
        """The positions of the `sizes` that are the length of an axis, and so need a bound."""
        return range(len(self.sizes))

    def bounds(self, known: Sequence[int | None], rounded: Callable[[int], int]) -> Sequence[int]:
        """A bound for each size, which suits those that are `known` already."""
        return [rounded(size) if each is None else each for each, size in zip(known, self.sizes)]

    def shapes(self, sizes: Sequence[Any]) -> list[tuple]:
        """From something for each of the `sizes`, to a shape for each operand and result."""
        rest = iter(sizes)
        return [tuple(islice(rest, len(spec.shape))) for spec in (*self.inputs, *self.outputs)]

    def cost_at(self, sizing: Sizing) -> Cost:
        """The cost at the bounds."""
        raise NotImplementedError

    @cached_property
    def cost(self) -> Cost:
        return self.cost_at(Sizing(self.sizes))

    def padded(self, sizing: Sizing, *arrays: Any) -> Sequence[Any]:
        """The function on arrays with any amount of padding."""
        raise NotImplementedError


def cost_of(kernel: Kernel, sizing: Sizing | None) -> Cost:
    """A kernel's cost in a padded program."""
    return kernel.cost_at(sizing) if sizing and isinstance(kernel, PaddableKernel) else kernel.cost


def _logical(shape: Sequence[int], dtype: np.dtype, place: Location, order: Order) -> Spec:
    shape = shape if order is None else [shape[axis] for axis in inverse(order)]
    return Spec(tuple(shape), dtype, place, order)


class TracedKernel(Kernel):
    """A kernel traced at its exact sizes, for its result specs and the jaxpr to evaluate."""

    def __init__(
        self,
        name: str,
        identity: Identity,
        function: ArrayFunction,
        inputs: Sequence[Spec],
        place: Location,
        order_of: OrderOf,
    ) -> None:
        super().__init__(name, identity, function, inputs, place)
        results = enumerate(self._jaxpr.out_avals)
        self.outputs = tuple(
            _logical(r.shape, r.dtype, place, order_of(i, r.ndim)) for i, r in results
        )


class TemplateKernel(PaddableKernel):
    """A template at given values of its symbols, which `identity.sizes` are. It costs no trace."""

    def __init__(
        self,
        name: str,
        identity: Identity,
        template: Template,
        inputs: Sequence[Spec],
        place: Location,
        order_of: OrderOf,
    ) -> None:
        sizes = self.sizes = template.sizes(identity.sizes)
        super().__init__(name, identity, lambda *x: template.stage(sizes, x), inputs, place)
        self.structure, self._template = identity.structure, template  # type: ignore[assignment]
        rest = islice(sizes, sum([len(spec.shape) for spec in inputs]), None)
        self.outputs = tuple(
            _logical([*islice(rest, r.ndim)], r.dtype, place, order_of(i, r.ndim))
            for i, r in enumerate(template.results)
        )

    @cached_property
    def numpy_function(self) -> NumpyFunction:
        return self._template.numpy_function(self.sizes)

    @property
    def rigid(self) -> Collection[int]:
        return self._template.rigid

    @property
    def lengths(self) -> Collection[int]:
        return self._template.lengths

    def bounds(self, known: Sequence[int | None], rounded: Callable[[int], int]) -> Sequence[int]:
        return self._template.bounds(self.sizes, known, rounded)

    def cost_at(self, sizing: Sizing) -> Cost:
        return self._template.cost(bounds(sizing.dims))

    def padded(self, sizing: Sizing, *arrays: Any) -> Sequence[Any]:
        return self._template.stage(sizing.dims, arrays)


class PointwiseKernel(PaddableKernel):
    """A kernel traced once per dtype, at shape `()`, so that not even a new rank costs a trace."""

    def __init__(
        self,
        name: str,
        identity: Identity,
        function: ArrayFunction,
        inputs: Sequence[Spec],
        place: Location,
        shape: Shape,
    ) -> None:
        # Use the axis order of the first full-rank operand that has one.
        orders = (spec.order for spec in inputs if spec.order and len(spec.order) == len(shape))
        order = self._order = next(orders, None)
        dtypes = tuple([spec.dtype for spec in inputs])
        self.numpy_function, self._costs = _on_scalars(name, function, dtypes)
        self.outputs = tuple(
            Spec(shape, d, place, order) for d in self.numpy_function.result_dtypes
        )
        self._broadcasts = any(spec.shape not in (shape, ()) for spec in inputs)
        self._has_orders = any(spec.order for spec in inputs)
        self._physical_shape = self.outputs[0].physical_shape

        def on_arrays(*arrays: jax.Array) -> list[jax.Array]:
            aligned = [rearrange(array, spec.order, order) for array, spec in zip(arrays, inputs)]
            # The trace at shape () did not show that the function can broadcast.
            full = jnp.broadcast_shapes(*map(np.shape, aligned))
            aligned = [jnp.broadcast_to(a, full) if a.ndim else a for a in aligned]
            return [jnp.broadcast_to(result, full) for result in function(*aligned)]

        stretched = [[size == 1 for size in spec.shape] for spec in inputs]
        identity = identity._replace(structure=(identity.structure, stretched))
        super().__init__(name, identity, on_arrays, inputs, place)

    def run_on_numpy(self, *arrays: np.ndarray) -> list[np.ndarray]:
        aligned: Iterable[np.ndarray] = arrays
        if self._has_orders:
            aligned = [
                rearrange(a, spec.order, self._order) for a, spec in zip(arrays, self.inputs)
            ]
        if self._broadcasts:
            aligned = map(_with_last_axis_innermost, aligned)
        results, shape = self.numpy_function(*aligned), self._physical_shape
        return [r if r.shape == shape else np.broadcast_to(r, shape) for r in results]

    def cost_at(self, sizing: Sizing) -> Cost:
        result = sizing.dims[len(sizing.dims) - len(self._physical_shape) :]
        return self._costs.at(math.prod(bounds(result)))

    def padded(self, sizing: Sizing, *arrays: Any) -> Sequence[Any]:
        # Axes that broadcast together are always of one size, and so have one bound.
        return self._function(*map(resized, arrays, self.shapes(bounds(sizing.dims))))


def _with_last_axis_innermost(array: np.ndarray) -> np.ndarray:
    """NumPy loops in memory order, which is slow if that puts a short broadcast axis innermost.

    Normalising a permuted image takes five times as long as it does with this copy.
    """
    if array.flags.c_contiguous:
        return array
    return array.copy() if abs(array.strides[-1]) > min(map(abs, array.strides)) > 0 else array


@lru_cache(maxsize=2048)
def _on_scalars(
    name: str, function: ArrayFunction, dtypes: tuple[np.dtype, ...]
) -> tuple[NumpyFunction, ElementwiseCost]:
    """An elementwise function traced at shape `()`. NumPy runs the result on any shapes."""
    closed = traced(jit_named(name, function), [((), dtype) for dtype in dtypes])
    return NumpyFunction(closed), ElementwiseCost(closed)
