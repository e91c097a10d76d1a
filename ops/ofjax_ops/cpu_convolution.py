"""The forms of convolution for XLA on the CPU, chosen by exact sizes.

Both gradients are written out, as matmuls or plain convolutions. The ones that JAX derives use
dimension orders and dilations for which XLA's CPU backend has only slow code, above all in `scan`.
"""

import itertools
import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from ofjax_ops import depthwise, winograd
from ofjax_ops.barrier import cpu_barrier
from ofjax_ops.indexing import narrowed, positions
from ofjax_ops.products import project, row_major
from ofjax_ops.windows import MAX_TAPS, Window, padded_in_space, taps, unfold

Windows = tuple[Window, ...]

_FEW_CHANNELS = 16
_MAX_PATCHES = 2**24  # Elements.


def convolve(x: Array, weight: Array, windows: Windows, groups: int) -> Array:
    """The convolution, in the form that is fastest at these sizes."""
    if _is_depthwise(x, groups):
        return depthwise.convolve(_repeated(x, weight), weight, windows)
    if groups > 1:
        return _in_parts(_by_columns, x, weight, windows)
    if _is_pointwise(windows):
        return _by_rows(x, weight, windows)
    if _has_few_positions(x, weight, windows):
        return _by_runs(x, weight, windows)
    if winograd.suits(x, weight, windows):
        return winograd.convolve(x, weight)
    if _is_strided(windows) and x.size and weight.size:
        return _in_parts(_by_runs, x, weight, windows)
    return _native(x, weight, windows)


def _native(x: Array, weight: Array, windows: Windows, spread: list[int] | None = None) -> Array:
    """XLA's own, in the only order of dimensions for which it has fast code."""
    space = "DHW"[-len(windows) :]
    return lax.conv_general_dilated(
        x,
        jnp.moveaxis(weight, (0, 1), (-1, -2)),
        window_strides=[window.stride for window in windows],
        padding=[(window.low, window.high) for window in windows],
        lhs_dilation=spread,
        rhs_dilation=[window.dilation for window in windows],
        dimension_numbers=(f"N{space}C", f"{space}IO", f"N{space}C"),
    )


def gradients(
    x: Array, weight: Array, grad: Array, windows: Windows, groups: int
) -> tuple[Array, Array]:
    """Those of `x` and of the weight."""
    saved = x, weight
    if _is_depthwise(x, groups):
        repeated, summed = jax.vjp(partial(_repeated, weight=weight), x)
        (x_grad,) = summed(depthwise.input_gradient(grad, weight, windows, repeated.shape))
        return x_grad, depthwise.weight_gradient(repeated, grad, windows)
    if groups == 1 and _has_few_positions(x, weight, windows):
        return jax.vjp(partial(_by_runs, windows=windows), x, weight)[1](grad)
    if groups == 1 and winograd.suits(x, weight, windows):
        return winograd.gradients(x, weight, grad)
    form = partial(_in_parts, _linear_form(x, weight, groups), windows=windows)
    # XLA would otherwise keep the patches of the forward pass, many times as large as `x`.
    x_grad, weight_grad = jax.vjp(form, *(saved if groups == 1 else _anew(saved, grad)))[1](grad)
    reverse = tuple(w._replace(low=w.span - 1 - w.low, high=w.span - 1 - w.high) for w in windows)
    is_reversible = all(w.stride == 1 and min(w.low, w.high) >= 0 for w in reverse)
    if _is_pointwise(windows) or groups not in (1, len(weight)):
        return x_grad, weight_grad
    # A convolution with the filters turned round saves adding up overlapping patches.
    turned = lax.rev(weight, range(2, weight.ndim))
    turned = turned.reshape(groups, len(weight) // groups, *weight.shape[1:]).swapaxes(1, 2)
    if is_reversible:
        x_grad = convolve(grad, lax.collapse(turned, 0, 2), reverse, groups)
    elif groups == 1 and all(map(_has_equal_phases, windows, grad.shape[1:])):
        x_grad = _by_phases(grad, weight, windows, x.shape)
    elif groups == 1 and _linear_form(x, weight, groups) is _by_runs:
        gaps = map(Window.gap, windows, x.shape[1:], grad.shape[1:])
        steps = tuple(w._replace(stride=1, high=w.high + gap) for w, gap in zip(reverse, gaps))
        x_grad = _native(grad, turned[0], steps, [window.stride for window in windows])
    return x_grad, weight_grad


def _has_equal_phases(window: Window, count: int) -> bool:
    """Whether the stride divides the kernel, and the edges add little to the positions."""
    reach = window.size // window.stride - 1
    is_divided = window.dilation == 1 < window.stride and window.size % window.stride == 0
    return is_divided and reach > 0 and count >= 8 * reach


def _by_phases(grad: Array, weight: Array, windows: Windows, shape: tuple[int, ...]) -> Array:
    """The input gradient as one convolution, with channels for each position within a stride."""
    rank, (outputs, inputs) = len(windows), weight.shape[:2]
    sizes, strides = [w.size // w.stride for w in windows], [w.stride for w in windows]
    filters = weight.reshape(outputs, inputs, *itertools.chain(*zip(sizes, strides)))
    steps, phases = range(2, 2 + 2 * rank, 2), range(3, 2 + 2 * rank, 2)
    filters = lax.collapse(lax.rev(filters, steps).transpose(*phases, 1, 0, *steps), 0, rank + 1)
    # The fast convolution takes no padding that makes its result larger than its input.
    padded = cpu_barrier(jnp.pad(grad, [(0, 0), *[(n - 1,) * 2 for n in sizes], (0, 0)]))
    y = convolve(padded, filters, tuple(map(Window, sizes)), 1)
    lengths = [count * stride for count, stride in zip(y.shape[1:], strides)]
    y = jnp.moveaxis(
        y.reshape(*y.shape[:-1], *strides, inputs), range(rank + 1, 2 * rank + 1), steps
    )
    edges = [
        (-w.low, size + w.low - length, 0) for w, size, length in zip(windows, shape[1:], lengths)
    ]
    y = y.reshape(len(y), *lengths, inputs)
    return lax.pad(y, jnp.zeros((), y.dtype), [(0, 0, 0), *edges, (0, 0, 0)])


def _anew(saved: tuple, grad: Array) -> tuple:
    return cpu_barrier((saved, grad))[0]


def _is_pointwise(windows: Windows) -> bool:
    return all(window.size == 1 for window in windows)


def _is_strided(windows: Windows) -> bool:
    return any(window.stride > 1 for window in windows)


def _is_depthwise(x: Array, groups: int) -> bool:
    return groups == x.shape[-1] > 1 and x.size > 0


def _repeated(x: Array, weight: Array) -> Array:
    """Each channel, once for each of its filters."""
    return x if len(weight) == x.shape[-1] else jnp.repeat(x, len(weight) // x.shape[-1], axis=-1)


def _has_few_positions(x: Array, weight: Array, windows: Windows) -> bool:
    """Whether the patches are smaller than the filters, and so cheaper to put in another order."""
    count = math.prod(_result_shape(x, weight, windows)[:-1])
    return not _is_pointwise(windows) and count <= len(weight) and x.size * weight.size > 0


def _linear_form(x: Array, weight: Array, groups: int) -> Callable[..., Array]:
    """The convolution as slices and products, whose derived gradients are fast too."""
    has_short_rows = x.shape[-1] <= _FEW_CHANNELS and 1 < max(weight.shape[2:]) <= MAX_TAPS
    if groups > 1 or has_short_rows:
        return _by_columns
    return _by_rows if max(weight.shape[2:]) == 1 or not (x.size and weight.size) else _by_runs


def _in_parts(form: Callable[..., Array], x: Array, weight: Array, windows: Windows) -> Array:
    """A form with patches, on as much of the input at a time as keeps them small."""
    shape, first = _result_shape(x, weight, windows), windows[0]
    patches = math.prod((*shape[:-1], *weight.shape[2:], x.shape[-1]))
    if patches <= max(_MAX_PATCHES, 2 * x.size):
        return form(x, weight, windows)
    slabs = min(-(-patches // len(x) // _MAX_PATCHES), shape[1])
    if slabs > 1:  # One sample is too large, so overlapping slabs of it become samples.
        rows = -(-shape[1] // slabs)
        high = first.high + -shape[1] % rows * first.stride
        windows = first._replace(low=0, high=0), *windows[1:]
        slab = Window(windows[0].source_length(rows), rows * first.stride, 1, first.low, high)
        x = lax.collapse(unfold(x, 1, slab), 0, 2)
    most = max(_MAX_PATCHES * len(x) // patches, 1)
    size = max(n for n in range(1, most + 1) if len(x) % n == 0)
    part = jax.checkpoint(lambda x: form(x, weight, windows), prevent_cse=False)
    y = lax.map(part, x.reshape(-1, size, *x.shape[1:]))
    return y.reshape(shape[0], -1, *shape[2:])[:, : shape[1]]


def _result_shape(x: Array, weight: Array, windows: Windows) -> tuple[int, ...]:
    return len(x), *(w.count(size) for w, size in zip(windows, x.shape[1:])), len(weight)


def _by_rows(x: Array, weight: Array, windows: Windows) -> Array:
    """One row for each output position, holding its inputs."""
    rank, shape = len(windows), _result_shape(x, weight, windows)
    for axis in range(rank, 0, -1):
        x = jnp.moveaxis(unfold(x, axis, windows[axis - 1]), axis + 1, rank + 1)
    weight = jnp.moveaxis(weight, 1, -1)
    patches = x.reshape(math.prod(shape[:-1]), math.prod(weight.shape[1:]))
    return project(patches, weight.reshape(len(weight), patches.shape[1])).reshape(shape)


def _by_runs(x: Array, weight: Array, windows: Windows) -> Array:
    """As `_by_rows`, but one gather copies the patches, in the longest runs that they have."""
    shape, channels = _result_shape(x, weight, windows), x.shape[-1]
    x = cpu_barrier(padded_in_space(x, [(w.low, w.high) for w in windows]))
    run = windows[-1].size if windows[-1].dilation == 1 else 1
    steps = [math.prod(x.shape[axis + 2 :]) for axis in range(len(windows))]
    counts = *shape[1:-1], *weight.shape[2:-1], windows[-1].size // run
    moves = [w.stride * by for w, by in zip(windows, steps)]
    moves += [w.dilation * by for w, by in zip(windows, steps)]
    terms = [each * move for each, move in zip(positions(counts), moves)]
    starts = narrowed(sum(terms[1:], terms[0]), math.prod(x.shape[1:])).reshape(-1, 1)
    # XLA is several times as fast if each sample has its own copy of the starts.
    patches = lax.gather(
        x.reshape(len(x), -1),
        lax.broadcast(starts, [len(x)]),
        lax.GatherDimensionNumbers((2,), (), (1,), (0,), (0,)),
        slice_sizes=(1, run * channels),
        mode="promise_in_bounds",
    )
    patches = cpu_barrier(patches).reshape(math.prod(shape[:-1]), -1, channels)
    if len(patches) <= len(weight):  # The smaller of the two is put in the other's order.
        patches = row_major(patches.mT)
    else:
        weight = jnp.moveaxis(weight, 1, -1)
    return project(lax.collapse(patches, 1), lax.collapse(weight, 1)).reshape(shape)


def _by_columns(x: Array, weight: Array, windows: Windows) -> Array:
    """One column for each output position. With few channels to a group, these copy far faster."""
    shape, groups = _result_shape(x, weight, windows), x.shape[-1] // weight.shape[1]
    x = jnp.moveaxis(x, -1, 0)
    for window in reversed(windows):
        x, last = cpu_barrier(x), len(windows) + 1
        if window.size <= MAX_TAPS:
            x = jnp.stack(taps(x, last, window), 1)
        else:
            x = jnp.moveaxis(unfold(x, last, window), last + 1, 1)
    columns = x.reshape(groups, math.prod(weight.shape[1:]), math.prod(shape[:-1]))
    filters = weight.reshape(groups, len(weight) // groups, columns.shape[1])
    y = _grouped_product(filters, columns).reshape(len(weight), *shape[:-1])
    return jnp.moveaxis(y, 0, -1)


@jax.custom_vjp
def _grouped_product(filters: Array, columns: Array) -> Array:
    return filters @ columns


def _grouped_product_backward(saved: tuple, grad: Array) -> tuple[Array, Array]:
    filters, columns = saved
    # The columns go on the left, where they need no packing.
    return cpu_barrier(columns @ grad.mT).mT, filters.mT @ grad


_grouped_product.defvjp(lambda *pair: (_grouped_product(*pair), pair), _grouped_product_backward)
