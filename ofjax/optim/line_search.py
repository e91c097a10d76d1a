"""The search along a line for a step that meets the strong Wolfe conditions."""

import math
from collections.abc import Callable
from typing import NamedTuple

from ofjax._tensor import Tensor

_DECREASE = 1e-4  # The share of the decrease that the first slope promises which must come true.
_CURVATURE = 0.9  # The share of the first slope's steepness that may remain.
_SMALLEST_MOVE = 1e-9


class Point(NamedTuple):
    """The loss at a step along the line, its slope along the line, and its whole gradient."""

    step: float
    loss: float
    slope: float
    grad: Tensor


def strong_wolfe(
    probe: Callable[[float], Point], start: Point, guess: float, reach: float, budget: int
) -> Point:
    """A point that is low enough and flat enough, or else the best found, starting from `guess`.

    `reach` is the most that a step of 1 changes a parameter. `budget` probes may follow the first.
    """
    previous, point = start, probe(guess)
    for used in range(budget):
        if _is_too_high(point, start) or (used > 1 and point.loss >= previous.loss):
            break
        if _is_flat(point, start):
            return point
        if point.slope >= 0:
            break
        nearest = point.step + (point.step - previous.step) / 100
        previous, point = point, probe(_cubic_minimum(previous, point, nearest, 10 * point.step))
    else:
        return _lower_first(start, point)[0]
    return _narrow(probe, start, *_lower_first(previous, point), reach, budget - used)


def _narrow(
    probe: Callable[[float], Point],
    start: Point,
    low: Point,
    high: Point,
    reach: float,
    budget: int,
) -> Point:
    """Close in on a good point, which lies between `low` and `high`."""
    was_near_an_end = False
    for _ in range(budget):
        left, right = sorted((low.step, high.step))
        if (right - left) * reach < _SMALLEST_MOVE:
            break
        step, margin = _cubic_minimum(low, high, left, right), (right - left) / 10
        inside = min(max(step, left + margin), right - margin)
        # A probe near an end barely narrows the interval, so two in a row are not allowed.
        was_near_an_end = step != inside and not was_near_an_end and left < step < right
        point = probe(step if was_near_an_end else inside)
        if _is_too_high(point, start) or point.loss >= low.loss:
            low, high = _lower_first(low, point)
        elif _is_flat(point, start):
            return point
        else:
            low, high = point, low if point.slope * (high.step - low.step) >= 0 else high
    return low


def _is_too_high(point: Point, start: Point) -> bool:
    return not point.loss <= start.loss + _DECREASE * point.step * start.slope  # So is a NaN.


def _is_flat(point: Point, start: Point) -> bool:
    return abs(point.slope) <= -_CURVATURE * start.slope


def _lower_first(a: Point, b: Point) -> tuple[Point, Point]:
    return (b, a) if b.loss < a.loss else (a, b)


def _cubic_minimum(a: Point, b: Point, left: float, right: float) -> float:
    """Where the cubic through two points is lowest, kept within bounds, or else their middle."""
    a, b = (a, b) if a.step < b.step else (b, a)
    try:
        bend = a.slope + b.slope - 3 * (b.loss - a.loss) / (b.step - a.step)
        root = math.sqrt(bend * bend - a.slope * b.slope)
        step = b.step - (b.step - a.step) * (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        step = math.nan
    return (left + right) / 2 if math.isnan(step) else min(max(step, left), right)
