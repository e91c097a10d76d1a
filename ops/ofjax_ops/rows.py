"""Gradients that are zero outside some rows of a table, as a list of ids with a row for each.

An id may come several times, and then its rows add up.
"""

import jax.numpy as jnp
from jax import Array, lax

from ofjax_ops.declaration import OnRanks, op
from ofjax_ops.indexing import narrowed

NO_ROW = -1
"""An id whose row is dropped, in a table that counts its rows from zero."""


def _first_positions(ids: Array) -> Array:
    """For each id, where it comes first."""
    positions = lax.iota(jnp.int32, ids.shape[0])
    ordered, order = lax.sort((ids, positions), num_keys=1)
    is_new = ordered != ordered[jnp.maximum(positions - 1, 0)]
    starts = lax.cummax(jnp.where(is_new, positions, 0))
    return jnp.zeros_like(positions).at[order].set(order[starts], unique_indices=True)


def _for_each_row(numbers: Array, rows: Array) -> Array:
    return lax.expand_dims(numbers, range(1, rows.ndim))


@op()
def of_lookup(
    grad: Array, ids: Array, *, padding: int | None, padding_becomes: int, scale_by_count: bool
) -> tuple[Array, Array]:
    """The ids and the rows of a table's gradient, from that of the rows that were looked up."""
    rows = grad.reshape(ids.size, *grad.shape[ids.ndim :])
    ids = ids.reshape(ids.size).astype(jnp.int64)
    if scale_by_count:
        firsts = _first_positions(ids)
        counts = jnp.zeros_like(firsts).at[firsts].add(1)[firsts]
        rows = rows * (1 / _for_each_row(counts, rows).astype(rows.dtype))
    if padding is None:
        return ids, rows
    is_padding = ids == padding
    rows = jnp.where(_for_each_row(is_padding, rows), 0, rows)
    return jnp.where(is_padding, padding_becomes, ids), rows


@op(on_ranks=OnRanks(like=lambda *_: [None] * 3))
def coalesce(ids: Array, rows: Array) -> tuple[Array, Array, Array]:
    """The ids, the rows with each id's sum at its first position, and each id's first position."""
    firsts = _first_positions(ids)
    return ids, jnp.zeros_like(rows).at[firsts].add(rows), firsts


@op(on_ranks=OnRanks(like=lambda *_: [None]))
def take_rows(table: Array, ids: Array) -> Array:
    """The rows at these ids, and any row for an id that is out of range."""
    count = table.shape[0]
    return jnp.take(
        table, narrowed(jnp.clip(ids, 0, jnp.asarray(count - 1)), count), 0, mode="clip"
    )


def _places(table: Array, ids: Array) -> Array:
    end = jnp.asarray(table.shape[0])
    return narrowed(jnp.where((ids < 0) | (ids > end), end, ids), table.shape[0])


@op(on_ranks=OnRanks(like=lambda *_: [0]))
def put_rows(table: Array, ids: Array, rows: Array) -> Array:
    """The table with these rows replaced. Those of an id that repeats must be equal."""
    return table.at[_places(table, ids)].set(rows, mode="drop")


@op()
def as_dense(ids: Array, rows: Array, *, shape: tuple[int, ...]) -> Array:
    """The whole gradient."""
    table = jnp.zeros(shape, rows.dtype)
    return table.at[_places(table, ids)].add(rows, mode="drop")
