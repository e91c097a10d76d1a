"""Optimizers as pure rules for one parameter, and the ops that work on many at once.

A rule is `rule(param, grad, state, *hyperparameters, **static) -> (param, *state)`. The
hyperparameters are data, so a schedule compiles nothing. They arrive as float64, and whatever is
derived from them alone is rounded only afterwards.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ofjax_ops.declaration import op
from ofjax_ops.reduction import norm

State = tuple[Array, ...]


def _like(param: Array, *scalars: Array) -> list[Array]:
    return [scalar.astype(param.dtype) for scalar in scalars]


def sgd(
    param: Array,
    grad: Array,
    state: State,
    lr: Array,
    momentum: Array,
    dampening: Array,
    weight_decay: Array,
    *,
    nesterov: bool,
    maximize: bool,
) -> State:
    """Gradient descent. The state is the velocity, or empty without momentum."""
    lr, momentum, undamped, weight_decay = _like(param, lr, momentum, 1 - dampening, weight_decay)
    grad = (-grad if maximize else grad) + weight_decay * param
    if not state:
        return (param - lr * grad,)
    velocity = momentum * state[0] + undamped * grad
    return param - lr * (grad + momentum * velocity if nesterov else velocity), velocity


def adam(
    param: Array,
    grad: Array,
    state: State,
    lr: Array,
    beta1: Array,
    beta2: Array,
    eps: Array,
    weight_decay: Array,
    step: Array,
    *,
    decoupled_decay: bool,
    bias_correction: bool,
) -> State:
    """Adam, or AdamW. The state is the two moments, and for AMSGrad the second's maximum."""
    step_size, root_scale = lr, jnp.ones_like(lr)
    if bias_correction:
        step_size, root_scale = lr / (1 - beta1**step), jax.lax.rsqrt(1 - beta2**step)
    step_size, root_scale, eps = _like(param, step_size, root_scale, eps)
    if decoupled_decay:
        param = param - (lr * weight_decay).astype(param.dtype) * param
    else:
        grad = grad + weight_decay.astype(param.dtype) * param
    beta1, rest1, beta2, rest2 = _like(param, beta1, 1 - beta1, beta2, 1 - beta2)
    mean = beta1 * state[0] + rest1 * grad
    squares = [beta2 * state[1] + rest2 * grad * grad]
    if len(state) == 3:
        squares.append(jnp.maximum(state[2], squares[0]))
    return param - step_size * mean / (jnp.sqrt(squares[-1]) * root_scale + eps), mean, *squares


@op()
def update(
    *operands: Array, rule: Callable[..., State], count: int, width: int, **static: Any
) -> State:
    """Apply a rule to `count` parameters.

    The operands are `(param, grad, *state)`, `width` in all, for each parameter, and then the
    hyperparameters. The results are `(param, *state)` for each.
    """

    @jax.jit  # Traced once for each shape.
    def update_one(arrays: State, hyperparameters: State) -> list[Array]:
        param, grad, *state = (a.astype(jnp.promote_types(a.dtype, jnp.float32)) for a in arrays)
        results = rule(param, grad, tuple(state), *hyperparameters, **static)
        return [new.astype(old.dtype) for new, old in zip(results, (arrays[0], *arrays[2:]))]

    end = count * width
    rows = (operands[start : start + width] for start in range(0, end, width))
    return tuple(result for row in rows for result in update_one(row, operands[end:]))


@op()
def clip_by_norm(max_norm: Array, *grads: Array, p: float) -> State:
    """The norm of all the gradients together, and each scaled to bring it down to `max_norm`."""
    wide = [grad.astype(jnp.promote_types(grad.dtype, jnp.float32)) for grad in grads]
    norms = jnp.stack([norm(g, axes=tuple(range(g.ndim)), keepdim=False, p=p) for g in wide])
    total = norm(norms, axes=(0,), keepdim=False, p=p)
    scale = jnp.minimum(max_norm.astype(total.dtype) / (total + 1e-6), 1)
    return total, *[(w * scale.astype(w.dtype)).astype(g.dtype) for w, g in zip(wide, grads)]
