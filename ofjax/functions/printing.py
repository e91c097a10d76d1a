"""A tensor as text, in OneFlow's format."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ofjax.core.context import context
from ofjax.core.dispatch.dispatcher import read, value_of
from ofjax.core.tensor.base import TensorBase
from ofjax.core.trees import leaves
from ofjax.engine.place import CPU, META, GlobalLayout
from ofjax.engine.spmd.global_kernel import Shadowed

if TYPE_CHECKING:
    from ofjax._tensor import Tensor

_PREFIX = "tensor("


@dataclass
class _Options:
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


_PROFILES = {
    "default": _Options(),
    "short": _Options(precision=2, edgeitems=2),
    "full": _Options(threshold=float("inf")),
}
_options = _Options()


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Set how tensors print.

    Args:
        precision: Digits after the point.
        threshold: The number of elements beyond which only `edgeitems` show at each end.
        linewidth: The characters on a line.
        profile: "default", "short" or "full": a set of values for the others to start from.
            As in OneFlow, any other is passed over.
        sci_mode: Whether floats have exponents. None decides by the values.
    """
    global _options
    given = {
        "precision": precision,
        "threshold": threshold,
        "edgeitems": edgeitems,
        "linewidth": linewidth,
    }
    changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    _options = replace(_PROFILES.get(profile or "", _options), **changes, sci_mode=sci_mode)


def _formatter(shown: np.ndarray) -> tuple[Callable[[Any], str], int]:
    """One format for all the shown elements, and the width of a column."""
    if shown.dtype.kind == "c":
        (real, width), (imaginary, _) = _formatter(shown.real), _formatter(shown.imag)

        def both(element: complex) -> str:
            second = imaginary(element.imag)
            return f"{real(element.real).rjust(width)}{'' if second[0] == '-' else '+'}{second}j"

        return both, max(len(both(element)) for element in shown.flat)
    if shown.dtype.kind != "f":
        return str, max(len(str(element)) for element in shown.flat)
    ordinary = shown[np.isfinite(shown) & (shown != 0)]
    sizes = np.abs(ordinary)
    whole = bool((ordinary == np.ceil(ordinary)).all())
    scientific = _options.sci_mode
    if scientific is None:
        scientific = sizes.size > 0 and (
            sizes.max() > 1000 * sizes.min() or sizes.max() > 1e8 or sizes.min() < 1e-4
        )

    def text(element: float) -> str:
        if whole and not scientific:
            return f"{element:.0f}." if np.isfinite(element) else str(element)
        return f"{element:.{_options.precision}{'e' if scientific else 'f'}}"

    return text, max((len(text(element)) for element in ordinary), default=1)


def _body(array: np.ndarray) -> str:
    edge = _options.edgeitems
    elided = [array.size > _options.threshold and size > 2 * edge for size in array.shape]
    for axis in np.flatnonzero(elided):
        array = np.delete(array, np.s_[edge : array.shape[axis] - edge], axis)
    if array.dtype.kind not in "iubc":
        array = array.astype(np.float64)
    text, width = _formatter(array)

    def nested(part: np.ndarray, depth: int) -> str:
        if part.ndim == 0:
            return text(part.item()).rjust(width)
        items = [nested(part[i, ...], depth + 1) for i in range(len(part))]
        if elided[depth]:
            items.insert(edge, " ..." if part.ndim == 1 else "...")
        indent = len(_PREFIX) + depth
        if part.ndim == 1:
            per_line = max((_options.linewidth - indent) // (width + 2), 1)
            items = [", ".join(items[i : i + per_line]) for i in range(0, len(items), per_line)]
        return "[" + ("," + "\n" * max(part.ndim - 1, 1) + " " * (indent + 1)).join(items) + "]"

    return nested(array, 0)


def _whereabouts(tensor: Tensor) -> list[str]:
    if tensor.is_global:
        return [f"placement={tensor.placement}", f"sbp={tensor.sbp}"]
    return [f"device='{tensor.device}'"] if tensor._place != CPU else []


def represent(tensor: Tensor) -> str:
    """The tensor's elements, followed by its dtype and its place on the tape."""
    return represent_with(tensor, [f"dtype={tensor.dtype}"])


def represent_with(tensor: Tensor, dtype_suffixes: list[str]) -> str:
    """`represent`, with these words, if any, for the dtype."""
    place, is_empty = tensor._place, 0 in tensor._shape
    is_elsewhere = isinstance(place, GlobalLayout) and place.is_whole and not place.is_here
    is_hidden = (
        context.capture is not None
        or place == META
        or (is_elsewhere and not isinstance(value_of(tensor), Shadowed))
    )
    text = _PREFIX + ("..." if is_hidden else "[]" if is_empty else _body(read(tensor)))
    suffixes = _whereabouts(tensor)
    if is_hidden or (is_empty and tensor.ndim > 1):
        suffixes.append(f"size={tensor._shape}")
    suffixes += dtype_suffixes
    if tensor.grad_fn is not None:
        suffixes.append(f"grad_fn=<{tensor.grad_fn.name()}>")
    elif tensor.requires_grad:
        suffixes.append("requires_grad=True")
    column = len(text) - text.rfind("\n") + 1
    for suffix in suffixes:
        if column + len(suffix) + 2 > _options.linewidth:
            text, column = f"{text},\n{' ' * len(_PREFIX)}{suffix}", len(_PREFIX) + len(suffix)
        else:
            text, column = f"{text}, {suffix}", column + len(suffix) + 2
    return text + ")"


def summary(tensor: Tensor) -> str:
    """The tensor as text, with its shape in the place of its elements."""
    device = "".join(f"{part}, " for part in _whereabouts(tensor))
    flag = ", requires_grad=True" if tensor.requires_grad else ""
    return f"{_PREFIX}..., {device}size={tensor._shape}, dtype={tensor.dtype}{flag})"


def summaries(nest: Any) -> list[str]:
    """The `summary` of each tensor in nested tuples, lists and dicts."""
    return [summary(leaf) for _, leaf in leaves(nest) if isinstance(leaf, TensorBase.tensor_class)]
