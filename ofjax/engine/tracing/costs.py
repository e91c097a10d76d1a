"""Static estimates of what a kernel costs, in microseconds on two cores.

They decide what is compiled, so they must be the same on every machine and in every run. Only
their ratios matter, and those only roughly: most were within a factor of two of the clock, on the
regions of the jobs in `benchmarks/`.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ofjax.engine.host import winograd
from ofjax.engine.host.primitives import UPDATES, VIEWS
from ofjax.engine.ir.jaxprs import Listing
from ofjax.engine.ir.symbols import Size

_NUMPY_CALL, _NUMPY_KERNEL = 6.0, 15.0
# For each element of four bytes: in NumPy, and in XLA beyond reading and writing it.
_PLAIN = (4e-4, 0.0)
_RATES = {
    **dict.fromkeys(["exp", "log", "tanh", "sin", "cos", "logistic"], (16e-4, 3e-4)),
    **dict.fromkeys(["erf", "erf_inv", "expm1", "log1p", "pow"], (50e-4, 5e-4)),
    **dict.fromkeys(["select_n", "gather", "pad", "concatenate"], (8e-4, 1e-4)),
    **dict.fromkeys(["reduce_sum", "reduce_max", "reduce_min", "argmax", "argmin"], (7e-4, 2e-4)),
    **dict.fromkeys(["scatter", "scatter-add", "scatter-max", "scatter-min"], (30e-4, 10e-4)),
    "cumsum": (20e-4, 70e-4),
    "cumprod": (30e-4, 20e-4),
    "sort": (0.01, 0.05),
}
_XLA_MEMORY = 1.5e-4
_MULTIPLY_ADD = (1.3e-5, 1.2e-5)
_FACTOR = (2.2e-4, 0.4e-4)
_PATCH, _PATCH_OF_GRADIENT = (5e-4, 2e-4), (5e-4, 6e-4)
_GROUPED = (4e-4, 1e-4)
_WINOGRAD = 16 / 36  # Of the multiplications.

# To compile: each primitive, and each that ends a fusion or has a form of many.
_PRIMITIVE = 900
_TO_COMPILE = {
    **dict.fromkeys(["reduce_sum", "reduce_max", "reduce_min", "reduce_and", "reduce_or"], 15_000),
    **dict.fromkeys(["argmax", "argmin", "cumsum", "sort", "scan"], 30_000),
    **dict.fromkeys(["scatter", "scatter-add", "scatter-max", "scatter-min"], 25_000),
    **dict.fromkeys(["dot_general", "gather", "concatenate", "dynamic_update_slice"], 8_000),
    "conv_general_dilated": 150_000,
}
_RESULT = 6_000
# XLA generates code for a fusion once, however often a model's blocks or an update have it.
SHARE_OF_A_REPEAT = 1 / 3


class Cost(NamedTuple):
    """To run a kernel in NumPy, and as a part of a program on the CPU, and to compile that part."""

    numpy: float
    xla: float
    compile: float

    @staticmethod
    def total(costs: Iterable[Cost]) -> Cost:
        numpy = xla = compile = 0.0
        for cost in costs:
            numpy, xla, compile = numpy + cost[0], xla + cost[1], compile + cost[2]
        return Cost(numpy, xla, compile)


class CostFormula:
    """A jaxpr's `Cost`, as a sum over the shapes in it."""

    def __init__(self, closed: Any) -> None:
        self._terms: dict[tuple, list[float]] = defaultdict(lambda: [0.0, 0.0])
        self._compile = 0.0
        self._add((), (_NUMPY_KERNEL, 0.0))
        if self._add_body(closed, ()):
            for shape in _touched(closed):
                self._add(shape, (0.0, _XLA_MEMORY))
            self._compile += _RESULT * len(closed.out_avals)

    def _add(self, shape: Sequence[Any], rates: Sequence[float]) -> None:
        term = self._terms[tuple(shape)]
        term[:] = term[0] + rates[0], term[1] + rates[1]

    def _add_body(self, closed: Any, repeats: tuple) -> bool:
        """Add the costs of a jaxpr, and say whether it does more than take views."""
        computes, seen = False, set()
        for equation, _, _ in Listing(closed).instructions:
            name, params = equation.primitive.name, equation.params
            kind = name, str([var.aval.shape for var in (*equation.invars, *equation.outvars)])
            share = SHARE_OF_A_REPEAT if kind in seen else 1
            self._compile += (_PRIMITIVE + _TO_COMPILE.get(name, 0)) * share
            seen.add(kind)
            self._add((*repeats,), (_NUMPY_CALL, 0.0))
            if name in VIEWS:
                continue
            computes, shapes = True, [atom.aval.shape for atom in equation.invars]
            result = equation.outvars[0].aval
            if name == "scan":
                self._add_body(params["jaxpr"], (*repeats, params["length"]))
            elif name == "dot_general":
                summed = [shapes[0][axis] for axis in params["dimension_numbers"][0][0]]
                self._add((*repeats, *result.shape, *summed), _MULTIPLY_ADD)
                for shape in (*shapes, result.shape):
                    self._add((*repeats, *shape), _FACTOR)
            elif name == "conv_general_dilated":
                self._add_convolution(equation, repeats)
            else:
                is_reduction = name.startswith(("reduce", "arg"))
                shape = shapes[0] if is_reduction else result.shape
                shape = _update_of(equation) if name in UPDATES else shape
                width = max(getattr(result.dtype, "itemsize", 4), 2) / 4
                self._add((*repeats, *shape), [rate * width for rate in _RATES.get(name, _PLAIN)])
        return computes

    def _add_convolution(self, equation: Any, repeats: tuple) -> None:
        x_axes, kernel_axes, result_axes = equation.params["dimension_numbers"]
        kernel, result = equation.invars[1].aval.shape, equation.outvars[0].aval.shape
        filter_ = [kernel[axis] for axis in kernel_axes[1:]]
        positions = [size for axis, size in enumerate(result) if axis != result_axes[1]]
        # The zeros of a dilation are skipped.
        share = 1 / math.prod(equation.params["lhs_dilation"])
        products = _WINOGRAD if _is_winograd(equation) else share
        self._add((*repeats, *result, *filter_), [rate * products for rate in _MULTIPLY_ADD])
        for shape in (equation.invars[0].aval.shape, kernel, result):
            self._add((*repeats, *shape), _FACTOR)
        is_gradient = x_axes[0] > x_axes[1]
        if equation.params["feature_group_count"] * equation.params["batch_group_count"] > 1:
            self._add((*repeats, *result, *filter_), [rate * share for rate in _GROUPED])
        elif any(getattr(n, "example", n) > 1 for n in (positions if is_gradient else filter_)[1:]):
            rates = _PATCH_OF_GRADIENT if is_gradient else _PATCH
            self._add((*repeats, *positions, *filter_), [rate * share for rate in rates])

    def at(self, size_of: Callable[[Size], int]) -> Cost:
        """The cost at the given values of the symbols."""
        numpy = xla = 0.0
        for shape, (in_numpy, in_xla) in self._terms.items():
            count = math.prod([size_of(size) if type(size) is Size else size for size in shape])
            numpy, xla = numpy + count * in_numpy, xla + count * in_xla
        return Cost(numpy, xla, self._compile)


def _is_winograd(equation: Any) -> bool:
    """Whether a convolution, or its weight's gradient, is 3x3 at stride 1 and has many channels."""
    params, (_, kernel_axes, result_axes) = equation.params, equation.params["dimension_numbers"]
    steps = *params["window_strides"], *params["lhs_dilation"], *params["rhs_dilation"]
    if max(*steps, params["feature_group_count"], params["batch_group_count"]) > 1:
        return False
    shapes = (
        (equation.invars[1].aval.shape, kernel_axes),
        (equation.outvars[0].aval.shape, result_axes),
    )
    sizes = [[getattr(shape[a], "example", shape[a]) for a in axes] for shape, axes in shapes]
    return any(each[2:] == [3, 3] and min(each[:2]) >= winograd.MIN_CHANNELS for each in sizes)


def _update_of(equation: Any) -> tuple:
    return equation.invars[2 if equation.primitive.name.startswith("scatter") else 1].aval.shape


def _touched(closed: Any) -> list[tuple]:
    """The shapes that a kernel reads and writes. Of a table or a cache, that is only a part."""
    listing = Listing(closed)
    avals = [*closed.in_avals, *closed.out_avals]
    registers = [*range(len(closed.in_avals)), *listing.results]
    shapes = {register: aval.shape for register, aval in zip(registers, avals)}
    for equation, sources, targets in listing.instructions:
        if equation.primitive.name == "gather" and sources[0] in shapes:
            shapes[sources[0]] = equation.outvars[0].aval.shape
        elif equation.primitive.name in UPDATES and {sources[0], targets[0]} <= shapes.keys():
            shapes[sources[0]], shapes[targets[0]] = (), _update_of(equation)
    return list(shapes.values())


class ElementwiseCost:
    """The `Cost` of a jaxpr that was traced at shape `()`, for any number of elements."""

    def __init__(self, closed: Any) -> None:
        once = CostFormula(closed).at(lambda size: size.example)
        self._calls = _NUMPY_KERNEL + _NUMPY_CALL * len(Listing(closed).instructions)
        # XLA fuses most of them into their neighbours.
        self._rates = once.numpy - self._calls, once.xla / 2
        self._compile = once.compile - _RESULT / 2 * len(closed.out_avals)

    def at(self, elements: int) -> Cost:
        numpy, xla = self._rates
        return Cost(self._calls + elements * numpy, elements * xla, max(self._compile, 0))
