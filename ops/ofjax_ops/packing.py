"""Sequences of unequal lengths, laid out in a padded grid."""

import jax.numpy as jnp
from jax import Array

from ofjax_ops.declaration import op
from ofjax_ops.pointwise import convert


@op(complex=True)
def spread(
    items: Array, fill: Array, rows: Array, columns: Array, *, grid: tuple[int, int]
) -> Array:
    """A grid with each item at its row and column, and `fill` elsewhere. No place comes twice."""
    empty = jnp.broadcast_to(convert(fill, items.dtype), grid + items.shape[1:])
    return empty.at[rows, columns].set(items, unique_indices=True)
