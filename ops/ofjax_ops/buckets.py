"""Many arrays as one vector, so that one collective can take them all."""

import itertools
import math

import jax.numpy as jnp
from jax import Array

from ofjax_ops.declaration import op


@op(complex=True)
def pack(*arrays: Array, divisor: int = 1) -> Array:
    """All the elements, which have one dtype, divided by a number."""
    vector = jnp.concatenate([array.ravel() for array in arrays])
    return vector if divisor == 1 else vector / divisor


@op(complex=True)
def unpack(vector: Array, *, shapes: tuple[tuple[int, ...], ...]) -> tuple[Array, ...]:
    """The arrays that were packed."""
    ends = list(itertools.accumulate(map(math.prod, shapes)))
    return tuple(part.reshape(shape) for part, shape in zip(jnp.split(vector, ends[:-1]), shapes))
