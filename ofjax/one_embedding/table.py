"""A table over the ranks of a job: each key's line lives on the rank that its hash names."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from ofjax.core.autodiff.row_gradients import RowGradient
from ofjax.core.dispatch.dispatcher import run, value_of
from ofjax.core.dispatch.queueing import before_read, cut, host_value
from ofjax.core.spmd.resharding import piece_of, resharded
from ofjax.core.staging.batch_feed import from_rows
from ofjax.engine.cluster import world
from ofjax.engine.host.indexing import sums_by_key
from ofjax.engine.place import GlobalLayout
from ofjax.engine.queue import LOCK
from ofjax.engine.signals import HeldSignals
from ofjax.engine.spmd.collectives import all_to_all_uneven
from ofjax.engine.value import Spec, Value
from ofjax.one_embedding.hashing import owners
from ofjax.one_embedding.initializers import Initializers
from ofjax.one_embedding.store import Store
from ofjax.optim.optimizer import Rule
from ofjax_ops import optim

LAST_STEP = "last_step"
"""A rule's state of this name is one int64 for each row, last and at a multiple of 8 bytes."""


def _own_piece(value: Value) -> np.ndarray:
    before_read()
    return (piece_of(value) if isinstance(value.spec.place, GlobalLayout) else value).to_numpy()


def _by_owner(keys: np.ndarray) -> list[np.ndarray]:
    """For each rank, the positions of its keys."""
    ranks = owners(keys, world.WORLD_SIZE)
    return [np.flatnonzero(ranks == rank) for rank in range(world.WORLD_SIZE)]


class Table:
    """Rows of `dim` elements. A key's line is its row, and then its optimizer's state."""

    def __init__(
        self, name: str, dim: int, store: Store, initializers: Initializers, padding: int | None
    ) -> None:
        self._name, self._dim, self._store = name, dim, store
        self._initializers, self._padding = initializers, padding

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"the embedding {self._name!r} cannot be copied or pickled, as its rows may be on the "
            "disk and on other ranks. Use state_dict() or save_snapshot()."
        )

    # Looking up.

    def look_up(self, spec: Spec, ids: Value, table_ids: Value | None = None) -> Value:
        """The rows of these keys. Without `table_ids`, each column is a table of its own."""
        own, count = _own_piece(ids), len(self._initializers)
        keys = own.astype(np.int64).ravel()
        if table_ids is None:
            tables = np.tile(np.arange(count), len(keys) // count)
        else:
            tables = _own_piece(table_ids).astype(np.int64).ravel()
            if (bad := tables[(tables < 0) | (tables >= count)]).size:
                raise IndexError(f"{self._name}: there is no table {bad[0]} among its {count}")
        rows = self._read(keys, tables) if world.WORLD_SIZE == 1 else self._ask(keys, tables)
        if self._padding is not None:
            rows[keys == self._padding] = 0
        return from_rows(rows.reshape(*own.shape, self._dim), spec)

    def _ask(self, keys: np.ndarray, tables: np.ndarray) -> np.ndarray:
        """Get the rows from their owners, and answer the other ranks."""
        distinct, firsts, inverse = np.unique(keys, True, True)
        groups, purpose = _by_owner(distinct), f"a lookup in {self._name!r}"
        questions = np.stack([distinct, tables[firsts]], 1)
        asked = all_to_all_uneven([questions[group] for group in groups], purpose)
        rows = self._read(*np.concatenate(asked).T.copy())
        answers = all_to_all_uneven(np.split(rows, np.cumsum(list(map(len, asked)))[:-1]), purpose)
        return np.concatenate(answers)[np.argsort(np.concatenate(groups))[inverse]]

    def _read(self, keys: np.ndarray, tables: np.ndarray, width: int | None = None) -> np.ndarray:
        def create(positions: np.ndarray) -> np.ndarray:
            lines = np.zeros((len(positions), self._store.width), self._store.dtype)
            self._initializers.fill(lines, keys[positions], tables[positions])
            if self._padding is not None:
                lines[keys[positions] == self._padding] = 0
            return lines

        with LOCK, HeldSignals():
            return self._store.read(keys, width or self._dim, create)

    # Updating.

    def _columns(self, rule: Rule) -> list[slice]:
        """Where the row and each part of the state lie in a line."""
        count = 1 + len(rule.state) - (LAST_STEP in rule.state)
        columns = [slice(part * self._dim, (part + 1) * self._dim) for part in range(count)]
        if LAST_STEP in rule.state:
            length = 8 // self._store.dtype.itemsize
            start = -(-columns[-1].stop // length) * length
            columns.append(slice(start, start + length))
        return columns

    def __str__(self) -> str:
        return f"the embedding {self._name!r}"

    def require_room(self, rule: Rule) -> None:
        if "step" in rule.state:
            raise RuntimeError(f"{self._name}: an optimizer from PyTorch cannot update this table")
        if (needed := self._columns(rule)[-1].stop) > self._store.width:
            factor = f"size_factor={needed // self._dim} or " * (needed % self._dim == 0)
            raise RuntimeError(
                f"{self._name} keeps {self._store.width} elements for each key, but its row and "
                f"its optimizer's {list(rule.state)} need {needed}. Give its store options "
                f"{factor}storage_dim={needed}."
            )

    def update(self, gradient: RowGradient, rule: Rule, initial: Sequence[float]) -> None:
        keys, grads = self._own_gradient(gradient)
        columns = self._columns(rule)
        with LOCK, HeldSignals():
            if rule.state:
                self._store.keep_state(list(rule.state), start=self._dim)
            if not keys.size:
                return
            lines = self._read(keys, np.zeros_like(keys), self._store.width)
            rows, *state = [lines[:, column] for column in columns]
            # A row appears before any optimizer is known, with zeros. Only sums of squares start
            # elsewhere, and those never return to zero.
            for position, (name, start) in enumerate(zip(rule.state, initial)):
                if name == LAST_STEP:
                    state[position] = state[position].view(np.int64).astype(np.float64)
                elif start:
                    state[position][state[position] == 0] = start
            operands = [host_value(array) for array in (rows, grads, *state)]
            static = {"rule": rule.function, "width": len(operands), **rule.static}
            results = run(optim.update_rows, *operands, *map(float, rule.data), **static)
            del operands
            cut()
            new = [result.to_numpy() for result in results]
            if LAST_STEP in rule.state:
                new[-1] = new[-1].astype(np.int64).view(lines.dtype)
            if columns[-1].stop == self._store.width and len(new) == 1:
                lines = new[0]
            else:
                for column, part in zip(columns, new):
                    lines[:, column] = part
            self._store.write(keys, lines)

    def _own_gradient(self, gradient: RowGradient) -> tuple[np.ndarray, np.ndarray]:
        """The distinct keys that this rank owns, and their gradients summed over all the ranks."""
        ids, rows = gradient.joined()
        values = [ids, value_of(rows)]
        if isinstance(place := ids.spec.place, GlobalLayout):
            split = GlobalLayout.over(place.kind, place.ranks).with_sbp([0])
            values = [resharded(value, split) for value in values]
        keys, grads = map(_own_piece, values)
        keys, grads = sums_by_key(keys, grads.reshape(len(keys), self._dim))
        if gradient.is_on_every_rank:
            own = _by_owner(keys)[world.RANK]
            keys, grads = keys[own], grads[own]
        elif world.WORLD_SIZE > 1:
            groups, purpose = _by_owner(keys), f"an update of {self._name!r}"
            sent = [
                all_to_all_uneven([x[group] for group in groups], purpose) for x in (keys, grads)
            ]
            keys, grads = sums_by_key(*map(np.concatenate, sent))
        if self._padding is not None:
            keys, grads = keys[keys != self._padding], grads[keys != self._padding]
        return keys, grads
