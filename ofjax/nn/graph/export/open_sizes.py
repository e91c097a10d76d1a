"""Works out how a recording depends on the sizes that an export leaves open.

`build` sees plain numbers, so it is recorded at several sizes. JAX follows the shapes through each
op by itself. That leaves the numbers that Python has computed from shapes, such as the arguments of
a `view`, and for each of those this finds a formula that fits all the recordings.
"""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import jax.numpy as jnp
import numpy as np

from ofjax.nn.graph.export.recording import Recorded

Samples = tuple[int, ...]
"""What a size is in each recording."""

_FEW_PROBES, _SCATTERED_PROBES = 16, 8
_LARGEST_DIVISOR = 64


@dataclass(frozen=True)
class Dim:
    """A size that an exported Graph leaves open: a multiple of `step`, from `min` to `max`.

    Axes with the same `name` must always be equally long.
    """

    name: str
    max: int
    min: int = 1
    step: int = 1

    def __post_init__(self) -> None:
        if not (self.name.isidentifier() and self.min > 0 < self.step and len(self.sizes) > 1):
            raise ValueError(
                f"{self} needs a name that is one word, and two positive sizes or more"
            )

    @property
    def sizes(self) -> range:
        """All that it may be."""
        return range(-(-self.min // self.step) * self.step, self.max + 1, self.step)


def probes(dims: Sequence[Dim], example: dict[str, int]) -> list[dict[str, int]]:
    """The sizes to record at: all, or else the example's, the ends, and some in between."""
    names = [dim.name for dim in dims]
    if math.prod(len(dim.sizes) for dim in dims) <= _FEW_PROBES:
        return [
            dict(zip(names, each)) for each in itertools.product(*[d.sizes[::-1] for d in dims])
        ]
    corners = itertools.product(*[(dim.sizes[-1], dim.sizes[0]) for dim in dims])
    found = [dict(zip(names, corner)) for corner in corners]
    if all(example[dim.name] in dim.sizes for dim in dims):
        found.append({name: example[name] for name in names})
    small = {dim.name: dim.sizes[min(1 + i, len(dim.sizes) - 1)] for i, dim in enumerate(dims)}
    found += [small | {d.name: d.sizes[end]} for end in (-2, 0, 1) for d in dims]
    found.append({dim.name: dim.sizes[-2] for dim in dims})
    draw = random.Random(0)
    for _ in range(_SCATTERED_PROBES * len(dims)):
        # Evenly in the logarithm, so that few are large.
        found.append({d.name: d.sizes[int(len(d.sizes) ** draw.random())] for d in dims})
    return list({tuple(each.items()): each for each in found}.values())


class OpenSizes:
    """The formulas for recordings of one structure, while the first of them is being staged."""

    def __init__(self, recordings: Sequence[Recorded], known: Mapping[Samples, Any]) -> None:
        self._recordings, self._known = recordings, dict(known)

    def meet(self, position: int, operands: Mapping[int, Any]) -> None:
        """Take note of an entry's shapes: their sizes, and the products that a reshape may make."""
        entries = [recording.trace.entries[position] for recording in self._recordings]
        for operand, slot in enumerate(entries[0].sources):
            if slot not in operands:  # A number or a ramp, which is still to be made.
                continue
            shapes = [entry.kernel.inputs[operand].physical_shape for entry in entries]
            for start, stop in itertools.combinations(range(len(shapes[0]) + 1), 2):
                samples = tuple(math.prod(shape[start:stop]) for shape in shapes)
                if len(set(samples)) > 1:
                    self._known.pop(samples, None)  # The latest ones are tried first.
                    self._known[samples] = math.prod(operands[slot].shape[start:stop])

    def static_sizes(self, position: int) -> list[Any] | None:
        """The sizes among an entry's static arguments."""
        kernels = [recording.trace.entries[position].kernel for recording in self._recordings]
        if kernels[0].origin is None:
            return None
        columns = zip(*[kernel.origin.identity.sizes for kernel in kernels])
        return [self._size(samples, kernels[0].name) for samples in columns]

    def ramp(self, number: int) -> list[Any]:
        """The start, the step and the length of a constant."""
        columns = zip(*[list(recording.ramps.values())[number] for recording in self._recordings])
        return [self._size(samples, "arange") for samples in columns]

    def number(self, slot: int, op: str) -> Any:
        """A Python number that an op was given."""
        samples: tuple = tuple(recording.scalars[slot] for recording in self._recordings)
        first = np.asarray(samples[0])
        if len({np.asarray(sample).tobytes() for sample in samples}) == 1:
            return first
        if first.dtype.kind in "if" and all(float(sample).is_integer() for sample in samples):
            size = next(self._formulas(tuple(map(int, samples))), None)
            if size is not None:
                return jnp.asarray(size, np.int64).astype(first.dtype)
        for known, power in itertools.product(reversed(self._known), (1, -1, 0.5, -0.5)):
            factors = [sample / size**power for sample, size in zip(samples, known)]
            if first.dtype.kind == "f" and np.allclose(factors, factors[0], 1e-13, 0):
                return factors[0] * jnp.asarray(self._known[known], np.int64).astype(float) ** power
        raise _no_formula(op, samples)

    def _size(self, samples: Samples, op: str) -> Any:
        size = samples[0] if len(set(samples)) == 1 else next(self._formulas(samples), None)
        if size is None:
            raise _no_formula(op, samples)
        return size

    def _formulas(self, wanted: Samples) -> Iterator[Any]:
        """Those that fit, the simplest first."""
        known = list(reversed(self._known.items()))
        if wanted in self._known:
            yield self._known[wanted]
        for samples, size in known:
            if line := _line_through(samples, wanted):
                yield _on_line(size, *line)
        for (first, a), (second, b) in itertools.permutations(known, 2):
            for combine in (lambda x, y: x * y, lambda x, y: x + y, lambda x, y: x - y):
                if line := _line_through(tuple(map(combine, first, second)), wanted):
                    yield _on_line(combine(a, b), *line)
        for (samples, size), divisor in itertools.product(known, range(2, _LARGEST_DIVISOR + 1)):
            # Several offsets may fit the samples, and then they would part at some other size.
            offsets = [divisor * result - sample for result, sample in zip(wanted, samples)]
            if max(offsets) == min(offsets) + divisor - 1:
                yield (size + max(offsets)) // divisor


def _line_through(xs: Samples, ys: Samples) -> tuple[Fraction, Fraction] | None:
    """The slope and the intercept, if all the points lie on one line."""
    (x0, y0), (x1, y1) = min(zip(xs, ys)), max(zip(xs, ys))
    if x0 == x1:
        return None
    slope = Fraction(y1 - y0, x1 - x0)
    is_straight = all(y - y0 == slope * (x - x0) for x, y in zip(xs, ys))
    return (slope, y0 - slope * x0) if is_straight else None


def _on_line(size: Any, slope: Fraction, intercept: Fraction) -> Any:
    divisor = math.lcm(slope.denominator, intercept.denominator)
    return (size * int(slope * divisor) + int(intercept * divisor)) // divisor


def _no_formula(op: str, samples: Sequence[Any]) -> RuntimeError:
    return RuntimeError(
        f"build gives {op} a number that changes with the open sizes, as in {list(samples[:6])}, "
        "and not by a simple formula. Keep fixed the size that it comes from."
    )
