"""Convolution over channels-last input, with weights as `(out, in / groups, *kernel)`.

Both gradients are written out, as matmuls or plain convolutions. The ones that JAX derives use
dimension orders and dilations for which XLA's CPU backend has only slow code, above all in `scan`.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from ofjax_ops.declaration import Cast, Family, Precision, op
from ofjax_ops.windows import Window, taps, unfold

Windows = tuple[Window, ...]


@op(Family.SPATIAL, Cast.MATCH, precision=Precision.HALF)
def convolution(
    x: Array, weight: Array, bias: Array | None, *, windows: Windows, groups: int
) -> Array:
    """Cross-correlate `x` with each filter, and add its bias."""
    if groups == 1:
        y = _dense(x, weight, windows)
    elif groups == x.shape[-1]:
        y = _depthwise(x, weight, windows)
    else:
        y = _grouped(x, weight, windows, groups)
    return y if bias is None else y + bias


@op(Family.SPATIAL, Cast.MATCH, precision=Precision.HALF)
def transposed_convolution(
    x: Array, weight: Array, bias: Array | None, *, windows: Windows, groups: int
) -> Array:
    """The input gradient of the `convolution` whose result has the shape of `x`, plus a bias."""
    lengths = [window.source_length(count) for window, count in zip(windows, x.shape[1:])]
    source = jnp.zeros((len(x), *lengths, weight.shape[1] * groups), x.dtype)
    convolve = partial(convolution, weight=weight, bias=None, windows=windows, groups=groups)
    (y,) = jax.vjp(convolve, source)[1](x)
    return y if bias is None else y + bias


def _patches(x: Array, windows: Windows) -> Array:
    """One row for each output position, holding its inputs as `(*kernel, channels)`."""
    rank = len(windows)
    for axis in range(rank, 0, -1):
        x = jnp.moveaxis(unfold(x, axis, windows[axis - 1]), axis + 1, rank + 1)
    return x.reshape(math.prod(x.shape[: rank + 1]), math.prod(x.shape[rank + 1 :]))


def _filters(weight: Array) -> Array:
    """One row for each filter, in the order of `_patches`."""
    return jnp.moveaxis(weight, 1, -1).reshape(len(weight), math.prod(weight.shape[1:]))


def _result_shape(x: Array, weight: Array, windows: Windows) -> tuple[int, ...]:
    return len(x), *(w.count(size) for w, size in zip(windows, x.shape[1:])), len(weight)


def _by_matmul(x: Array, weight: Array, windows: Windows) -> Array:
    rows = jnp.tensordot(_patches(x, windows), _filters(weight), (1, 1))
    return rows.reshape(_result_shape(x, weight, windows))


def _is_pointwise(windows: Windows) -> bool:
    return all(window.size == 1 for window in windows)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _dense(x: Array, weight: Array, windows: Windows) -> Array:
    if _is_pointwise(windows):
        return _by_matmul(x, weight, windows)
    space = "DHW"[-len(windows) :]
    return lax.conv_general_dilated(
        x,
        jnp.moveaxis(weight, (0, 1), (-1, -2)),
        window_strides=[window.stride for window in windows],
        padding=[(window.low, window.high) for window in windows],
        rhs_dilation=[window.dilation for window in windows],
        dimension_numbers=(f"N{space}C", f"{space}IO", f"N{space}C"),
    )


def _dense_forward(x: Array, weight: Array, windows: Windows) -> tuple[Array, tuple]:
    return _dense(x, weight, windows), (x, weight)


def _dense_backward(windows: Windows, saved: tuple, grad: Array) -> tuple[Array, Array]:
    x, weight = saved
    x_grad, weight_grad = jax.vjp(partial(_by_matmul, windows=windows), x, weight)[1](grad)
    reverse = tuple(w._replace(low=w.span - 1 - w.low, high=w.span - 1 - w.high) for w in windows)
    if not _is_pointwise(windows) and all(
        w.stride == 1 and min(w.low, w.high) >= 0 for w in reverse
    ):
        # A convolution with the filters turned round saves adding up overlapping patches.
        turned = lax.rev(weight, range(2, weight.ndim)).swapaxes(0, 1)
        x_grad = _dense(grad, turned, reverse)
    return x_grad, weight_grad


_dense.defvjp(_dense_forward, _dense_backward)


def _depthwise(x: Array, weight: Array, windows: Windows) -> Array:
    shifted = [jnp.repeat(x, len(weight) // x.shape[-1], axis=-1)]
    for axis, window in enumerate(windows, 1):
        shifted = [tap for part in shifted for tap in taps(part, axis, window)]
    products = [
        part * factor for part, factor in zip(shifted, jnp.unstack(_filters(weight), axis=1))
    ]
    return sum(products[1:], products[0])


def _grouped(x: Array, weight: Array, windows: Windows, groups: int) -> Array:
    patches, kernel = _patches(x, windows), math.prod(weight.shape[2:])
    patches = patches.reshape(len(patches), kernel, groups, weight.shape[1])
    filters = _filters(weight).reshape(groups, len(weight) // groups, kernel, weight.shape[1])
    return jnp.einsum("pkgc,gokc->pgo", patches, filters).reshape(_result_shape(x, weight, windows))
