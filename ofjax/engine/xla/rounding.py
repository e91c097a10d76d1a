"""Holds a compiled program to the arithmetic that was written.

Left alone, XLA regroups sums and products, multiplies by a divisor's reciprocal, cancels `log`
against `exp`, and fuses a product into one reader's sum but not another's. It has no switch for
these. So this walks each program, derivatives included, and finds the operands in which XLA could
see a pattern. `safe_forms` hides them. To hide every operand would be simpler, but it makes a
compile half as long again, and breaks up the fusions of attention and normalisation.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from jax.export import is_symbolic_dim
from jax.extend.core import JaxprEqn, Literal

from ofjax.engine.ir import jaxprs
from ofjax.engine.xla import safe_forms

# An origin has a bit for each thing that XLA may find behind a value.
_CONSTANT = 1
_BROADCAST = 2  # The same along some axis.
_PRODUCT = 4
_SCALED = 8  # A product with a constant or a broadcast.
_FUNCTION = 16  # A quotient, or a function that has identities.
_SHARED = 32  # A product with several readers.
_FOREIGN = 64  # Made by another op.

_LITERAL = _CONSTANT | _BROADCAST
_COMPUTED = _PRODUCT | _SCALED | _FUNCTION
_UNKNOWN = _LITERAL | _COMPUTED | _SHARED | _FOREIGN

Origins = tuple[int, ...]

_SUMS = {"add", "add_any", "sub"}
_LONG_SUMS = {"cumsum", "reduce_sum", "scatter-add"}
_POWERS = {"integer_pow", "pow", "square"}
_FUNCTIONS = {"exp", "exp2", "log", "logistic", "rsqrt", "sqrt"}
_CONTRACTIONS = {"conv_general_dilated", "dot_general", "reduce_max", "reduce_min", "reduce_sum"}
_SMALLER_SIDE = {"ge": 1, "gt": 1, "le": 0, "lt": 0}
# XLA may replace each of these with one of its operands, such as when only a part of it is read.
_JOINS = {"concatenate", "dynamic_update_slice", "pad", "stack"}
_POWERS_OF_TWO = [2**exponent for exponent in range(15)]  # With reciprocals that float16 holds.


def as_written(function: Callable[..., Any], platforms: Collection[str]) -> Callable[..., Any]:
    """A function from arrays to a list of them, whose arithmetic XLA will leave as it is."""
    barriers = ["optimization_barrier", *["cpu_barrier"] * (set(platforms) == {"cpu"})]

    @cache
    def guarded(body: Any, inputs: Origins) -> tuple[Any, Origins]:
        """The new jaxpr, and the origins of its results."""
        jaxpr = jaxprs.opened(body)
        atoms = [*jaxpr.outvars, *[atom for equation in jaxpr.eqns for atom in equation.invars]]
        readers = Counter(atom for atom in atoms if type(atom) is not Literal)
        known: dict[Any, int] = dict.fromkeys(jaxpr.constvars, _LITERAL)

        def note(variables: Sequence[Any], origins: Origins) -> None:
            for var, origin in zip(variables, origins):
                known[var] = origin | _SHARED if origin & _PRODUCT and readers[var] > 1 else origin

        def origins_of(atoms: Sequence[Any]) -> Origins:
            return tuple(_LITERAL if type(a) is Literal else known.get(a, 0) for a in atoms)

        note(jaxpr.invars, inputs)
        equations = []
        for equation in jaxpr.eqns:
            guard = guard_call if jaxprs.has_bodies(equation) else guard_primitive
            replacement, results = guard(equation, origins_of(equation.invars))
            equations += replacement
            note(equation.outvars, results)
        return jaxprs.with_equations(body, equations), origins_of(jaxpr.outvars)

    def guard_primitive(equation: JaxprEqn, given: Origins) -> tuple[list[JaxprEqn], Origins]:
        if equation.primitive.name in barriers:
            return [equation], (0,) * len(equation.outvars)
        operands = _with_broadcasts(equation, given)
        hidden, is_scaling = _to_hide(equation, operands), _is_a_scaling(equation, operands)
        equations = safe_forms.equations_for(equation, hidden, is_scaling, platforms)
        return equations, (_origin(equation, operands),) * len(equation.outvars)

    def guard_call(equation: JaxprEqn, given: Origins) -> tuple[list[JaxprEqn], Origins]:
        if equation.params.get("name") == "peak_of_exponents":  # It says why it needs no guard.
            return [equation], (0,)
        # XLA inlines a loop that runs once, and a branch whose condition it knows.
        results = (_UNKNOWN,) * len(equation.outvars)

        def within(body: Any) -> Any:
            nonlocal results
            inputs = given[len(given) - len(jaxprs.opened(body).invars) :]
            body, found = guarded(body, _from_elsewhere(inputs))
            if equation.primitive.name in jaxprs.CALLS:
                results = _from_elsewhere(found)
            return body

        return [jaxprs.with_bodies(equation, within)], results

    return jaxprs.rewritten(function, lambda jaxpr: guarded(jaxpr, ())[0])


def _from_elsewhere(origins: Origins) -> Origins:
    return tuple(origin | _FOREIGN if origin & _PRODUCT else origin for origin in origins)


def _with_broadcasts(equation: Any, origins: Origins) -> Origins:
    """The operands' origins, once the equation has stretched those that are too small."""
    name = equation.primitive.name
    if name in _JOINS or name in _CONTRACTIONS or name == "gather" or not equation.outvars:
        return origins
    size = _count_of(equation.outvars[0].aval.shape)
    return tuple(
        o | _BROADCAST if _count_of(a.aval.shape) < size else o
        for a, o in zip(equation.invars, origins)
    )


def _count_of(shape: Iterable[Any]) -> int:
    """The number of elements, with 2 for each size that an export leaves open."""
    return math.prod(2 if is_symbolic_dim(size) else size for size in shape)


def _origin(equation: Any, operands: Origins) -> int:
    """What XLA may find behind the results. Through any other primitive, it may see all."""
    name, in_all, in_any = equation.primitive.name, _LITERAL, 0
    for origin in operands:
        in_all, in_any = in_all & origin, in_any | origin
    if name in _SUMS:
        return in_all
    if name == "mul":
        # A product with the constant 1 is the other factor.
        other = in_any & _COMPUTED if in_any & _CONSTANT else 0
        return in_all | other | _PRODUCT | (_SCALED if in_any & _LITERAL else 0)
    if name == "div" and _is_a_power_of_two(equation.invars[1]):
        return operands[0] | _SCALED
    if name == "div" or name in _FUNCTIONS:
        return in_all | _FUNCTION
    if name in _POWERS:
        return in_all | _PRODUCT | _FUNCTION
    if name in _CONTRACTIONS:  # Of one term or of equal terms, this is a product or nothing at all.
        is_long = _terms(equation) > 1 and not (name == "reduce_sum" and in_all & _BROADCAST)
        return in_all if is_long else in_all | _UNKNOWN & ~_CONSTANT
    if name == "gather" and equation.params["slice_sizes"] == equation.invars[0].aval.shape:
        return operands[0] | _BROADCAST
    if name in ("gather", "dynamic_slice"):
        return operands[0]
    if name in _JOINS or (name == "select_n" and operands[0] & _CONSTANT):
        return in_any
    return in_all | in_any & ~_LITERAL


def _terms(equation: Any) -> int:
    """How many terms a contraction combines into each element."""
    parameters, shapes = equation.params, [atom.aval.shape for atom in equation.invars]
    match equation.primitive.name:
        case "dot_general":
            shape, axes = shapes[0], parameters["dimension_numbers"][0][0]
        case "conv_general_dilated":
            shape, axes = shapes[1], parameters["dimension_numbers"].rhs_spec[1:]
        case _:
            shape, axes = shapes[0], parameters["axes"]
    return _count_of(shape[axis] for axis in axes)


def _is_a_scaling(equation: JaxprEqn, operands: Origins) -> bool:
    """Whether it is a sum of one term, or of equal ones, which XLA turns into a product."""
    is_sum = equation.primitive.name == "reduce_sum"
    return is_sum and (_terms(equation) == 1 or bool(operands[0] & _BROADCAST))


def _to_hide(equation: JaxprEqn, operands: Origins) -> tuple[bool, ...]:
    """For each operand, whether XLA could rewrite the equation if it saw how that was made."""
    name = equation.primitive.name
    patterns = [0] * len(operands)
    if name in _SUMS:
        # Within an op, a product with one reader may become a multiply-add. Only one of two may,
        # or else each copy that XLA makes of the sum could choose another.
        patterns = [_CONSTANT | _SHARED | _FOREIGN] * 2
        if operands[0] & _PRODUCT and not operands[0] & patterns[0]:
            patterns[1] |= _PRODUCT
    elif name == "reduce_sum" and operands[0] & _BROADCAST:
        patterns = [_COMPUTED]
    elif name in _LONG_SUMS and not _is_for_ynn(equation):
        patterns = [_SHARED | _FOREIGN] * len(operands)
    elif name in _SMALLER_SIDE:  # XLA takes `abs(x) >= 0` for true, even of NaN.
        patterns[_SMALLER_SIDE[name]] = _CONSTANT
    elif name == "mul":
        # Two scales would be multiplied first, and two functions would be merged.
        x, y = operands
        patterns = [y & _FUNCTION, _SCALED if x & _LITERAL else 0]
        patterns[0] |= _SCALED if y & (_LITERAL | _SCALED) else 0
    elif name == "div":
        is_exact = _is_a_power_of_two(equation.invars[1])
        patterns = [_SCALED, 0] if is_exact else [_FUNCTION, _FUNCTION | _LITERAL]
    elif name in _POWERS:
        patterns = [_SCALED | _FUNCTION, _CONSTANT]
    elif name in _FUNCTIONS:
        patterns = [_FUNCTION | _PRODUCT if name == "sqrt" else _FUNCTION]
    return tuple(bool(origin & pattern) for origin, pattern in zip(operands, patterns))


def _is_for_ynn(equation: Any) -> bool:
    """That library reads a shared product from memory, so a seal would only store a second copy."""
    return (
        equation.primitive.name == "reduce_sum" and _count_of(equation.invars[0].aval.shape) >= 4096
    )


def _is_a_power_of_two(atom: Any) -> bool:
    """Then its reciprocal is exact, and cheaper. A mean's count often is one."""
    return type(atom) is Literal and np.size(atom.val) == 1 and atom.val in _POWERS_OF_TWO
