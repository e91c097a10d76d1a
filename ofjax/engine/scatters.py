"""Keeps XLA from splitting a scatter's updates unevenly among only some of the ranks.

JAX 0.10.2 and 0.11.2 then scatter the padding too, at index 0. Scatters also come from JAX's own
derivatives, so the guard is put on whole programs, and not in the ops.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import jax
from jax import lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, jaxpr_as_fun
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def with_even_scatters(function: Callable[..., Any], mesh: Mesh) -> Callable[..., Any]:
    """A function from arrays to a list of them, with scatters that are safe on the mesh."""
    # What is a multiple of this splits evenly among any group short of all the ranks.
    multiple = math.lcm(*[ways for ways in range(1, mesh.size) if mesh.size % ways == 0])
    if multiple == 1:
        return function

    @cache
    def guarded(jaxpr: Any) -> Any:
        if not isinstance(jaxpr, Jaxpr):
            return jaxpr.replace(jaxpr=guarded(jaxpr.jaxpr))
        return jaxpr.replace(eqns=[each for old in jaxpr.eqns for each in equations_for(old)])

    def within(parameter: Any) -> Any:
        if type(parameter) is tuple:  # The branches of a `cond`.
            return tuple(map(within, parameter))
        return guarded(parameter) if isinstance(parameter, Jaxpr | ClosedJaxpr) else parameter

    def equations_for(equation: JaxprEqn) -> Iterator[JaxprEqn]:
        if equation.primitive.name.startswith("scatter"):
            yield from _even_scatter(equation, mesh, multiple)
        elif equation.primitive.name == "shard_map":  # Its body is not partitioned.
            yield equation
        else:
            yield equation.replace(params={k: within(v) for k, v in equation.params.items()})

    return lambda *arrays: jaxpr_as_fun(guarded(jax.make_jaxpr(function)(*arrays)))(*arrays)


def _even_scatter(scatter: Any, mesh: Mesh, multiple: int) -> Iterator[JaxprEqn]:
    """The scatter, after constraints that keep whole each axis of updates that may split badly."""
    target, indices, updates = scatter.invars
    window = scatter.params["dimension_numbers"].update_window_dims
    operands = [target]
    for operand, exempt in (indices, [indices.aval.ndim - 1]), (updates, window):
        shape = operand.aval.shape
        whole = [i for i, size in enumerate(shape) if size % multiple and i not in exempt]
        if whole:
            yield (constraint := _kept_whole(operand, whole, mesh))
            (operand,) = constraint.outvars
        operands.append(operand)
    yield scatter.replace(invars=operands)


def _kept_whole(operand: Any, axes: Sequence[int], mesh: Mesh) -> JaxprEqn:
    spec = [None if i in axes else PartitionSpec.UNCONSTRAINED for i in range(operand.aval.ndim)]
    sharding = NamedSharding(mesh, PartitionSpec(*spec))
    traced = jax.make_jaxpr(lambda x: lax.with_sharding_constraint(x, sharding))(operand.aval)
    return traced.eqns[-1].replace(invars=[operand])
