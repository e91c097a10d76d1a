"""A barrier to XLA's optimizations on the CPU, where they can do harm. Elsewhere it is nothing."""

from typing import Any, TypeVar

import jax
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

T = TypeVar("T")

_barrier = Primitive("cpu_barrier")
_barrier.multiple_results = True
_barrier.def_impl(lambda *arrays: arrays)
_barrier.def_abstract_eval(lambda *types: types)
mlir.register_lowering(_barrier, lambda _, *values: values)
mlir.register_lowering(
    _barrier, mlir.lower_fun(lambda *arrays: lax.optimization_barrier(arrays)), platform="cpu"
)
# Only hand-written passes use it, so it need not hold in the derivatives of those.
ad.primitive_jvps[_barrier] = lambda primals, tangents: (_barrier.bind(*primals), list(tangents))
batching.primitive_batchers[_barrier] = lambda arrays, axes: (_barrier.bind(*arrays), axes)


def cpu_barrier(arrays: T) -> T:
    """The same arrays, all of them computed and stored before any is read."""
    leaves: list[Any]
    leaves, structure = jax.tree.flatten(arrays)
    return jax.tree.unflatten(structure, _barrier.bind(*leaves))
