"""Loss scaling, which keeps small gradients from vanishing in float16."""

import jax.numpy as jnp
from jax import Array

from ofjax_ops.declaration import op


@op(complex=True)
def all_finite(*arrays: Array) -> Array:
    """Whether no element of any array is infinite or NaN."""
    return jnp.stack([jnp.isfinite(array).all() for array in arrays]).all()


@op()
def next_scale(
    scale: Array,
    good_steps: Array,
    is_finite: Array,
    growth: Array,
    backoff: Array,
    interval: Array,
) -> tuple[Array, Array]:
    """The scale after a step, and how many steps have passed without an overflow or a change."""
    good_steps = jnp.where(is_finite, good_steps + 1, 0)
    is_due = good_steps >= interval
    grown = jnp.minimum(scale * growth, jnp.finfo(scale.dtype).max)
    shrunk = jnp.maximum(scale * backoff, jnp.minimum(scale, 1))
    new = jnp.where(is_finite, jnp.where(is_due, grown, scale), shrunk)
    return new.astype(scale.dtype), jnp.where(is_due, 0, good_steps)
