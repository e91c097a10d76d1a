"""A JAX primitive for a linear map whose transpose is given too.

`jax.custom_vjp` has no forward mode, and JAX can transpose a `custom_jvp` only if it is made of
linear primitives, which a hook need not be. A `custom_jvp` that applies this primitive has both.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
from jax import Array
from jax.extend.core import Primitive, unmapped_aval
from jax.interpreters import ad, batching, mlir

from ofjax.core.dispatch.bound_op import substitute

Product = Callable[[Sequence[Array], Sequence[Array]], Sequence[Array]]
"""From the arrays that define a map, and a vector, to another vector."""


@dataclass(frozen=True, eq=False)
class _Map:
    push: Product
    pull: Product
    fixed_count: int
    results: Sequence[Any]


def linear_map(
    push: Product, pull: Product, fixed: Sequence[Array], vector: Sequence[Array], results: Sequence
) -> list[Array]:
    """`push(fixed, vector)`, which has the types `results`, and whose transpose is `pull`.

    In reverse mode, `push` is never called.
    """
    return _primitive.bind(*fixed, *vector, rules=_Map(push, pull, len(fixed), results))


def _evaluate(*arrays: Array, rules: _Map) -> list[Array]:
    return list(rules.push(arrays[: rules.fixed_count], arrays[rules.fixed_count :]))


def _transpose(cotangents: Sequence[Any], *operands: Any, rules: _Map) -> list[Array | None]:
    fixed, vector = operands[: rules.fixed_count], operands[rules.fixed_count :]
    found = rules.pull(fixed, list(map(ad.instantiate_zeros, cotangents)))
    wanted = [grad if ad.is_undefined_primal(x) else None for x, grad in zip(vector, found)]
    return [*[None] * len(fixed), *wanted]


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, rules: _Map) -> tuple[list, list]:
    moving = [i for i, tangent in enumerate(tangents) if type(tangent) is not ad.Zero]

    def of_moving(*arrays: Array) -> list[Array]:
        return _evaluate(*substitute(primals, moving, arrays), rules=rules)

    return jax.jvp(of_moving, [primals[i] for i in moving], [tangents[i] for i in moving])


def _batch(
    arrays: Sequence[Array], axes: Sequence[int | None], *, rules: _Map
) -> tuple[list, list]:
    size = next(x.shape[axis] for x, axis in zip(arrays, axes) if axis is not None)
    count = rules.fixed_count
    # All of the vector gets the batch, so that the transpose has no sums to take.
    vector = [
        batching.bdim_at_front(x, axis, size) for x, axis in zip(arrays[count:], axes[count:])
    ]

    def batched(product: Product) -> Product:
        mapped = jax.vmap(product, (list(axes[:count]), 0))
        return lambda fixed, vector: mapped(list(fixed), vector)

    results = [unmapped_aval(size, 0, result) for result in rules.results]
    found = linear_map(batched(rules.push), batched(rules.pull), arrays[:count], vector, results)
    return found, [0] * len(found)


_primitive = Primitive("linear_map")
_primitive.multiple_results = True
_primitive.def_impl(_evaluate)
_primitive.def_abstract_eval(lambda *_, rules: list(rules.results))
mlir.register_lowering(_primitive, mlir.lower_fun(_evaluate, multiple_results=True))
ad.primitive_transposes[_primitive] = _transpose
ad.primitive_jvps[_primitive] = _jvp
batching.primitive_batchers[_primitive] = _batch
