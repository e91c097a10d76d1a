"""Assertions for tests of programs that use ofjax."""

from collections.abc import Mapping, Sequence
from typing import Any

from ofjax.core import dtype as dtypes
from ofjax.functions.creation import as_tensor

# The relative and absolute tolerances. Other dtypes must be equal.
_TOLERANCES = {
    dtypes.float16: (1e-3, 1e-5),
    dtypes.bfloat16: (1.6e-2, 1e-5),
    dtypes.float32: (1.3e-6, 1e-5),
    dtypes.float64: (1e-7, 1e-7),
    dtypes.complex64: (1.3e-6, 1e-5),
    dtypes.complex128: (1e-7, 1e-7),
}


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    msg: str | None = None,
) -> None:
    """Raise AssertionError unless `|actual - expected| <= atol + rtol * |expected|` everywhere.

    The two are tensors, arrays or numbers, or sequences or mappings of them. The default tolerances
    suit the dtype.

    >>> flow.testing.assert_close(flow.tensor([1.0, 2.0]), flow.tensor([1.0, 2.5]))
    Traceback (most recent call last):
    AssertionError: 1 of 2 elements differ; the first, at [1], is 2.0 instead of 2.5
    """
    if (rtol is None) != (atol is None):
        raise ValueError(f"give both rtol and atol, or neither, not rtol={rtol} and atol={atol}")
    checked = ["shape", *["dtype"] * check_dtype, *["device"] * check_device]

    def difference(actual: Any, expected: Any) -> str | None:
        if isinstance(expected, Mapping | Sequence):
            keys, wanted = (
                x.keys() if isinstance(x, Mapping) else range(len(x)) for x in (actual, expected)
            )
            if keys != wanted:
                return f"the items are {list(keys)} instead of {list(wanted)}"
            problems = ((key, difference(actual[key], expected[key])) for key in keys)
            return next((f"in item {key!r}, {text}" for key, text in problems if text), None)
        got, want = as_tensor(actual).detach(), as_tensor(expected).detach()
        for name in checked:
            if getattr(got, name) != getattr(want, name):
                return f"the {name} is {getattr(got, name)} instead of {getattr(want, name)}"
        defaults = max(_TOLERANCES.get(tensor.dtype, (0, 0)) for tensor in (got, want))
        relative, absolute = defaults if rtol is None or atol is None else (rtol, atol)
        got, want = got.cpu(), want.cpu()
        if relative or absolute or equal_nan:
            bad = (~got.isclose(want, absolute, relative, equal_nan)).nonzero().tolist()
        else:
            bad = (got != want).nonzero().tolist()
        if not bad:
            return None
        first = tuple(bad[0])
        return (
            f"{len(bad)} of {got.numel()} elements differ; the first, at {bad[0]}, is "
            f"{got[first].item()} instead of {want[first].item()}"
        )

    if problem := difference(actual, expected):
        raise AssertionError(msg or problem)
