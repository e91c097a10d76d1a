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

from ofjax_ops.declaration import OnRanks, Static, op
from ofjax_ops.reduction import norm

State = tuple[Array, ...]


def _like(param: Array, *scalars: Array) -> list[Array]:
    return [scalar.astype(param.dtype) for scalar in scalars]


def _downhill(param: Array, grad: Array, weight_decay: Array, maximize: bool) -> Array:
    """The gradient of what is minimised, with an L2 penalty."""
    return (-grad if maximize else grad) + weight_decay.astype(param.dtype) * param


def _decayed(
    param: Array, grad: Array, lr: Array, weight_decay: Array, decoupled: bool, maximize: bool
) -> tuple[Array, Array]:
    """The parameter and the gradient, with weight decay applied to one of them."""
    if decoupled:
        return param - (lr * weight_decay).astype(param.dtype) * param, -grad if maximize else grad
    return param, _downhill(param, grad, weight_decay, maximize)


def _mean(old: Array, new: Array, beta: Array) -> Array:
    beta, rest = _like(old, beta, 1 - beta)
    return beta * old + rest * new


def _mean_square(old: Array, new: Array, beta: Array) -> Array:
    beta, rest = _like(old, beta, 1 - beta)
    return beta * old + rest * new * new


def _moments(state: State, grad: Array, beta1: Array, beta2: Array) -> tuple[Array, Array]:
    """Adam's two moments, which start the state, after one more gradient."""
    return _mean(state[0], grad, beta1), _mean_square(state[1], grad, beta2)


def _over_root(x: Array, square: Array, bias: Array, eps: Array) -> Array:
    """`x` over the root of a second moment, with its bias taken out."""
    scale, eps = _like(x, jax.lax.rsqrt(bias), eps)
    return x / (jnp.sqrt(square) * scale + eps)


def _biases(beta1: Array, beta2: Array, step: Array, corrects: bool = True) -> tuple[Array, Array]:
    """By what factors the moments are too small, as they started from zero."""
    return (1 - beta1**step, 1 - beta2**step) if corrects else (jnp.ones_like(beta1),) * 2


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
    """Gradient descent. The state is the velocity, or empty without momentum.

    As in OneFlow, `maximize` reverses the whole move, weight decay included.
    """
    lr, momentum, undamped = _like(param, -lr if maximize else lr, momentum, 1 - dampening)
    grad = _downhill(param, grad, weight_decay, maximize=False)
    if not state:
        return (param - lr * grad,)
    velocity = momentum * state[0] + undamped * grad
    return param - lr * (grad + momentum * velocity if nesterov else velocity), velocity


def pytorch_sgd(
    param: Array,
    grad: Array,
    state: State,
    lr: Array,
    momentum: Array,
    dampening: Array,
    weight_decay: Array,
    step: Array | None = None,
    *,
    nesterov: bool,
    maximize: bool,
) -> State:
    """`sgd` whose first step is not dampened, and whose `maximize` reverses only the gradient."""
    if step is not None:  # Without dampening, nobody need count.
        dampening = jnp.where(step == 1, 0, dampening)
    rates = lr, momentum, dampening, weight_decay
    return sgd(param, -grad if maximize else grad, state, *rates, nesterov=nesterov, maximize=False)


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
    maximize: bool,
) -> State:
    """Adam, or AdamW. The state is the two moments, and for AMSGrad the second's maximum."""
    bias1, bias2 = _biases(beta1, beta2, step, bias_correction)
    (step_size,) = _like(param, lr / bias1)
    param, grad = _decayed(param, grad, lr, weight_decay, decoupled_decay, maximize)
    mean, *squares = _moments(state, grad, beta1, beta2)
    if len(state) == 3:
        squares.append(jnp.maximum(state[2], squares[0]))
    return param - _over_root(step_size * mean, squares[-1], bias2, eps), mean, *squares


def lamb(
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
    """Adam's direction, made as long as the parameter. The state is the two moments."""
    if not decoupled_decay:
        grad = _downhill(param, grad, weight_decay, maximize=False)
    mean, square = _moments(state, grad, beta1, beta2)
    bias1, bias2 = _biases(beta1, beta2, step, bias_correction)
    lr, weight_decay, correction = _like(param, lr, weight_decay, 1 / bias1)
    direction = _over_root(correction * mean, square, bias2, eps)
    size, length = (jnp.sqrt(jnp.sum(x * x)) for x in (param, direction))
    trust = jnp.where((size > 0) & (length > 0), size / length, 1)
    if decoupled_decay:  # As in OneFlow, and unlike the paper, the decay is not part of the length.
        direction += weight_decay * param
    return param - lr * trust * direction, mean, square


def adamax(
    param: Array,
    grad: Array,
    state: State,
    lr: Array,
    beta1: Array,
    beta2: Array,
    eps: Array,
    weight_decay: Array,
    *,
    maximize: bool,
) -> State:
    """Adamax. The state is the step count, the mean gradient, and its fading peak."""
    step = state[0] + 1
    grad = _downhill(param, grad, weight_decay, maximize)
    step_size, beta2, eps = _like(param, lr / (1 - beta1**step), beta2, eps)
    mean, peak = _mean(state[1], grad, beta1), jnp.maximum(beta2 * state[2], jnp.abs(grad) + eps)
    return param - step_size * mean / peak, step, mean, peak


def nadam(
    param: Array,
    grad: Array,
    state: State,
    lr: Array,
    beta1: Array,
    beta2: Array,
    eps: Array,
    weight_decay: Array,
    momentum_decay: Array,
    *,
    decoupled_decay: bool,
    maximize: bool,
) -> State:
    """NAdam. The state is the step count, the product of the momenta so far, and two moments."""
    step = state[0] + 1
    param, grad = _decayed(param, grad, lr, weight_decay, decoupled_decay, maximize)
    mean, square = _moments(state[2:], grad, beta1, beta2)
    momentum, upcoming = (beta1 * (1 - 0.96 ** (t * momentum_decay) / 2) for t in (step, step + 1))
    product = state[1] * momentum
    weights = lr * (1 - momentum) / (1 - product), lr * upcoming / (1 - product * upcoming)
    of_grad, of_mean = _like(param, *weights)
    change = _over_root(of_grad * grad + of_mean * mean, square, 1 - beta2**step, eps)
    return param - change, step, product, mean, square


def radam(
    param: Array,
    grad: Array,
    state: State,
    lr: Array,
    beta1: Array,
    beta2: Array,
    eps: Array,
    weight_decay: Array,
    *,
    decoupled_decay: bool,
    maximize: bool,
) -> State:
    """RAdam. The state is the step count and the two moments."""
    step = state[0] + 1
    param, grad = _decayed(param, grad, lr, weight_decay, decoupled_decay, maximize)
    mean, square = _moments(state[1:], grad, beta1, beta2)
    # How many gradients the second moment in effect averages: in the limit, and by now.
    (bias1, bias2), limit = _biases(beta1, beta2, step), 2 / (1 - beta2) - 1
    count = limit - 2 * step * beta2**step / bias2
    ratio = (count - 4) * (count - 2) * limit / ((limit - 4) * (limit - 2) * count)
    step_size, rectifier, eps = _like(param, lr / bias1, jnp.sqrt(ratio * bias2), eps)
    scale = jnp.where(count > 5, rectifier / (jnp.sqrt(square) + eps), 1)
    return param - step_size * mean * scale, step, mean, square


def rmsprop(
    param: Array,
    grad: Array,
    state: State,
    lr: Array,
    alpha: Array,
    eps: Array,
    weight_decay: Array,
    momentum: Array,
    *,
    centered: bool,
    eps_under_root: bool = True,
    maximize: bool,
) -> State:
    """RMSprop. The state is the mean square, the mean if `centered`, and any velocity."""
    lr, eps, momentum = _like(param, lr, eps, momentum)
    grad = _downhill(param, grad, weight_decay, maximize)
    variance = _mean_square(state[0], grad, alpha)
    new = [variance]
    if centered:
        new.append(_mean(state[1], grad, alpha))
        variance = jnp.maximum(variance - new[1] * new[1], 0)  # Rounding can take it below zero.
    if eps_under_root:
        direction = grad * jax.lax.rsqrt(variance + eps)
    else:
        direction = grad / (jnp.sqrt(variance) + eps)
    if len(state) > len(new):
        direction += momentum * state[-1]
        new.append(direction)
    return param - lr * direction, *new


def adagrad(
    param: Array,
    grad: Array,
    state: State,
    lr: Array,
    lr_decay: Array,
    eps: Array,
    weight_decay: Array,
    step: Array,
    *,
    maximize: bool,
) -> State:
    """Adagrad. The state is the sum of the squared gradients."""
    lr, eps = _like(param, lr / (1 + (step - 1) * lr_decay), eps)
    grad = _downhill(param, grad, weight_decay, maximize)
    total = state[0] + grad * grad
    return param - lr * grad / (jnp.sqrt(total) + eps), total


def adadelta(
    param: Array,
    grad: Array,
    state: State,
    lr: Array,
    rho: Array,
    eps: Array,
    weight_decay: Array,
    *,
    maximize: bool,
) -> State:
    """Adadelta. The state is the mean squares of the gradients and of the changes."""
    lr, eps = _like(param, lr, eps)
    grad = _downhill(param, grad, weight_decay, maximize)
    square = _mean_square(state[0], grad, rho)
    change = jnp.sqrt(state[1] + eps) * jax.lax.rsqrt(square + eps) * grad
    return param - lr * change, square, _mean_square(state[1], change, rho)


def rprop(
    param: Array,
    grad: Array,
    state: State,
    shrink: Array,
    grow: Array,
    least: Array,
    most: Array,
    *,
    maximize: bool,
) -> State:
    """Rprop. The state is the last gradient that was followed, and each element's step size."""
    shrink, grow, least, most = _like(param, shrink, grow, least, most)
    grad = -grad if maximize else grad
    agreement = grad * state[0]
    factor = jnp.where(agreement > 0, grow, jnp.where(agreement < 0, shrink, 1))
    size, grad = jnp.clip(state[1] * factor, least, most), jnp.where(agreement < 0, 0, grad)
    return param - jnp.sign(grad) * size, grad, size


def asgd(
    param: Array,
    grad: Array,
    state: State,
    lr: Array,
    lambd: Array,
    alpha: Array,
    t0: Array,
    weight_decay: Array,
    step: Array,
    *,
    maximize: bool,
) -> State:
    """Averaged SGD. The state is this step's rate and share of the average, and the average."""
    rate, share, kept = _like(param, state[0], state[1], 1 - lambd * state[0])
    param = kept * param - rate * _downhill(param, grad, weight_decay, maximize)
    average = jnp.where(share == 1, param, state[2] + share * (param - state[2]))
    return param, lr / (1 + lambd * lr * step) ** alpha, 1 / jnp.maximum(step - t0, 1), average


def ftrl(
    param: Array,
    grad: Array,
    state: State,
    lr: Array,
    lr_power: Array,
    lambda1: Array,
    lambda2: Array,
    beta: Array,
    weight_decay: Array,
) -> State:
    """FTRL. The state is the sum of the squared gradients, and the linear term."""
    per_lr, power, lambda1, lambda2, beta = _like(param, 1 / lr, lr_power, lambda1, lambda2, beta)
    grad = _downhill(param, grad, weight_decay, maximize=False)
    total = state[0] + grad * grad
    linear = state[1] + grad - (total**power - state[0] ** power) * per_lr * param
    moved = (jnp.copysign(lambda1, linear) - linear) / ((beta + total**power) * per_lr + lambda2)
    return jnp.where(jnp.abs(linear) < lambda1, 0, moved), total, linear


def smart_decay_adam(
    param: Array,
    grad: Array,
    state: State,
    lr: Array,
    beta1: Array,
    beta2: Array,
    eps: Array,
    weight_decay: Array,
    step: Array,
) -> State:
    """Adam for rows that miss steps. The state is the two moments, and each row's last step.

    The moments fade for each step that was missed, and the row makes up for the first one's moves.
    """
    grad = _downhill(param, grad, weight_decay, maximize=False)
    elapsed = jnp.maximum(step - state[2], 1)
    missed = beta1 * (1 - beta1 ** (elapsed - 1)) / (1 - beta1)
    fade1, fade2, missed = _like(param, beta1**elapsed, beta2**elapsed, missed)
    lr, eps, rest1, rest2 = _like(param, lr, eps, 1 - beta1, 1 - beta2)
    mean, square = fade1 * state[0] + rest1 * grad, fade2 * state[1] + rest2 * grad * grad
    change = lr * (mean + missed * state[0]) / (jnp.sqrt(square) + eps)
    return param - change, mean, square, jnp.broadcast_to(step, state[2].shape)


def counted(
    param: Array,
    grad: Array,
    state: State,
    *hyperparameters: Array,
    inner: Callable[..., State],
    takes_step: bool = True,
    **static: Any,
) -> State:
    """The `inner` rule, with a count that leads the state, and may be its last argument."""
    step = state[0] + 1
    data = (*hyperparameters, step) if takes_step else hyperparameters
    param, *rest = inner(param, grad, state[1:], *data, **static)
    return param, step, *rest


def _all_but_gradients(static: Static, _: int) -> list[int]:
    return [i for i in range(static["count"] * static["width"]) if i % static["width"] != 1]


@op(fixed_sizes=True, on_ranks=OnRanks(like=_all_but_gradients))
def update(
    *operands: Array, rule: Callable[..., State], count: int, width: int, **static: Any
) -> State:
    """Apply a rule to `count` parameters.

    The operands are `(param, grad, *state)`, `width` in all, for each parameter, and then the
    hyperparameters. The results are `(param, *state)` for each.
    """

    @jax.jit  # Traced once for each shape.
    def update_one(arrays: State, hyperparameters: State) -> list[Array]:
        param, grad, *state = map(_wide, arrays)
        results = rule(param, grad, tuple(state), *hyperparameters, **static)
        return [new.astype(old.dtype) for new, old in zip(results, (arrays[0], *arrays[2:]))]

    end = count * width
    rows = (operands[start : start + width] for start in range(0, end, width))
    return tuple(result for row in rows for result in update_one(row, operands[end:]))


@op(on_ranks=OnRanks(like=lambda static, _: [0, *range(2, static["width"])]))
def update_rows(*operands: Array, rule: Callable[..., State], width: int, **static: Any) -> State:
    """`update` of some rows of one parameter, whose number may change from step to step."""
    return update(*operands, rule=rule, count=1, width=width, **static)


def _wide(x: Array) -> Array:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


@op(fixed_sizes=True, on_ranks=OnRanks(like=lambda *_: [None]))
def norms(*grads: Array, p: float) -> Array:
    """The p-norm of each gradient."""
    return jnp.stack([norm(_wide(g), axes=tuple(range(g.ndim)), keepdim=False, p=p) for g in grads])


@op()
def total_norm(*vectors: Array, p: float) -> Array:
    """The p-norm of all the gradients together, from their `norms`."""
    return norm(jnp.concatenate(vectors), axes=(0,), keepdim=False, p=p)


@op(fixed_sizes=True, on_ranks=OnRanks(like=lambda _, count: range(2, count)))
def clipped(max_norm: Array, total: Array, *grads: Array) -> State:
    """Each gradient, scaled so as to bring their total norm down to `max_norm`."""
    scale = jnp.minimum(max_norm.astype(total.dtype) / (total + 1e-6), 1)
    return tuple((_wide(g) * scale.astype(_wide(g).dtype)).astype(g.dtype) for g in grads)
