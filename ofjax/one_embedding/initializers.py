"""What a row holds at its first use: a function of the seed, its key and its table alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ofjax.one_embedding.hashing import GOLDEN, mixed

Options = dict[str, Any]

_PARAMETERS = {
    "uniform": ("low", "high"),
    "normal": ("mean", "std"),
    "constant": ("value",),
    "trunc_normal": ("mean", "std", "a", "b"),
}
_ELEMENTS_AT_ONCE = 2**15


def make_uniform_initializer(low: float = 0.0, high: float = 1.0) -> Options:
    """New rows are drawn evenly between `low` and `high`."""
    return {"type": "uniform", "low": low, "high": high}


def make_normal_initializer(mean: float = 0.0, std: float = 1.0) -> Options:
    """New rows are drawn from a normal distribution."""
    return {"type": "normal", "mean": mean, "std": std}


def make_constant_initializer(value: float) -> Options:
    """New rows are filled with one number."""
    return {"type": "constant", "value": value}


def make_trunc_normal_initializer(
    mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> Options:
    """New rows are drawn from the part of a normal distribution between `a` and `b`."""
    return {"type": "trunc_normal", "mean": mean, "std": std, "a": a, "b": b}


def make_column_options(initializer: Options) -> Options:
    """One column of a table: a stretch of each row with an initializer of its own."""
    return {"initializer": initializer}


def make_table_options(param: Options | Sequence[Options]) -> Options:
    """A table, from one initializer or from a list of columns."""
    if isinstance(param, dict):
        return {"initializer": param}
    if isinstance(param, list | tuple):
        return {"columns": param}
    raise ValueError(f"a table takes an initializer or a list of columns, not {param!r}")


class Initializers:
    """The initializer of each column of each table. `widths` are those of the columns."""

    def __init__(self, tables: Sequence[Options], widths: Sequence[int], seed: int) -> None:
        if not isinstance(tables, list | tuple) or not tables:
            raise ValueError(f"tables must be None or a list of table options, not {tables!r}")
        self._tables = [_columns_of(table, len(widths)) for table in tables]
        self._ends = np.cumsum([0, *widths]).tolist()
        self._seed = mixed(np.array([seed % 2**64], np.uint64))

    def __len__(self) -> int:
        return len(self._tables)

    def fill(self, lines: np.ndarray, keys: np.ndarray, table_ids: np.ndarray) -> None:
        """Write each key's first row to the start of its line."""
        width = self._ends[-1]
        offsets = np.arange(1, width + 1, dtype=np.uint64) * GOLDEN
        step = max(_ELEMENTS_AT_ONCE // width, 1)
        for table in np.unique(table_ids):
            members = np.flatnonzero(table_ids == table)
            for start in range(0, len(members), step):
                some = members[start : start + step]
                bits = mixed(mixed(keys[some].view(np.uint64) ^ self._seed)[:, None] + offsets)
                quantiles = ((bits >> 12).view(np.int64) + 0.5) * 2.0**-52
                for column, low, high in zip(self._tables[table], self._ends, self._ends[1:]):
                    lines[some, low:high] = _drawn(column, quantiles[:, low:high])


def _columns_of(table: Any, count: int) -> list[Options]:
    if not isinstance(table, Mapping) or ("columns" in table) == ("initializer" in table):
        raise ValueError(f"a table comes from make_table_options, but got {table!r}")
    columns = table.get("columns", [table] * count)
    if len(columns) != count:
        raise ValueError(f"a table has {len(columns)} columns, but embedding_dim has {count}")
    return [_checked(column.get("initializer")) for column in columns]


def _checked(initializer: Any) -> Options:
    kind = initializer.get("type") if isinstance(initializer, Mapping) else None
    if kind not in _PARAMETERS or not initializer.keys() >= set(_PARAMETERS[kind]):
        raise ValueError(f"an initializer is one of {_PARAMETERS}, but got {initializer!r}")
    given = {name: float(initializer[name]) for name in _PARAMETERS[kind]}
    low, high = given.get("low", given.get("a", 0)), given.get("high", given.get("b", 0))
    std = given.get("std", 1)
    if not (low <= high and (std > 0 if kind == "trunc_normal" else std >= 0)):
        raise ValueError(f"the initializer {initializer!r} has an empty range or a bad std")
    return {"type": kind, **given}


def _drawn(initializer: Options, quantiles: np.ndarray) -> np.ndarray | float:
    match initializer:
        case {"type": "constant", "value": value}:
            return value
        case {"type": "uniform", "low": low, "high": high}:
            return low + (high - low) * quantiles
    from scipy.special import ndtr, ndtri  # It is slow to import, so this waits for a use.

    mean, std = initializer["mean"], initializer["std"]
    if initializer["type"] == "normal":
        return mean + std * ndtri(quantiles)
    a, b = initializer["a"], initializer["b"]
    std *= -1 if a > mean else 1  # Far above the mean, probabilities would all round to 1.
    low, high = ndtr((a - mean) / std), ndtr((b - mean) / std)
    return np.clip(mean + std * ndtri(low + (high - low) * quantiles), a, b)
