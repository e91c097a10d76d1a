"""Pooling."""

from collections.abc import Sequence
from typing import Any

from ofjax._tensor import Tensor
from ofjax.core.dispatch import dispatch, dispatch_many
from ofjax.nn.functional.spatial import PerAxis, per_axis, require_room, standardize, with_rank
from ofjax_ops import pooling as ops
from ofjax_ops.windows import Window

OutputSize = int | Sequence[int | None]


def _windows(
    name: str,
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None,
    padding: PerAxis,
    dilation: PerAxis,
    ceil_mode: bool,
) -> tuple[Window, ...]:
    rank = input.ndim - 2
    sizes = per_axis(kernel_size, rank, "kernel_size")
    strides = sizes if stride is None else per_axis(stride, rank, "stride")
    widths = per_axis(padding, rank, "padding", minimum=0)
    if any(2 * width > size for width, size in zip(widths, sizes)):
        raise RuntimeError(f"{name}: padding {widths} is more than half of kernel_size {sizes}")
    windows = map(Window, sizes, strides, per_axis(dilation, rank, "dilation"), widths, widths)
    result = tuple(map(_covering, windows, input._shape[2:]) if ceil_mode else windows)
    require_room(name, input, result)
    return result


def _covering(window: Window, length: int) -> Window:
    """Pad the far end for one more window, if it would cover a remainder and start on the input."""
    extra = -(length + 2 * window.low - window.span) % window.stride
    wider = window._replace(high=window.high + extra)
    return wider if (wider.count(length) - 1) * window.stride < length + window.low else window


def max_pool(
    rank: int,
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    return_indices: bool = False,
    ceil_mode: bool = False,
    data_format: str = "channels_first",
) -> Any:
    """The maximum of each window, and with `return_indices` its position in the flattened space.

    The stride defaults to the kernel size. `ceil_mode` keeps a last window that is cut short.

    >>> F.max_pool2d(flow.arange(8.0).view(1, 1, 2, 4), 2).tolist()
    [[[[5.0, 7.0]]]]
    """
    name = f"max_pool{rank}d"
    input, layout = standardize(name, input, rank, data_format)
    windows = _windows(name, input, kernel_size, stride, padding, dilation, ceil_mode)
    results = dispatch_many(ops.max_pool, input, windows=windows, with_indices=return_indices)
    return tuple(map(layout.restore, results)) if return_indices else layout.restore(results[0])


def avg_pool(
    rank: int,
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    data_format: str = "channels_first",
) -> Tensor:
    """The mean of each window, or its sum over `divisor_override` if that is not 0 or None.

    The stride defaults to the kernel size. `ceil_mode` keeps a last window that is cut short.

    >>> F.avg_pool1d(flow.arange(4.0).view(1, 1, 4), 2).tolist()
    [[[0.5, 2.5]]]
    """
    name = f"avg_pool{rank}d"
    input, layout = standardize(name, input, rank, data_format)
    windows = _windows(name, input, kernel_size, stride, padding, 1, ceil_mode)
    static: dict[str, Any] = {"count_padding": count_include_pad, "divisor": divisor_override}
    return layout.restore(dispatch(ops.avg_pool, input, windows=windows, **static))


def adaptive_avg_pool(
    rank: int, input: Tensor, output_size: OutputSize, data_format: str = "channels_first"
) -> Tensor:
    """Means over windows chosen to give `output_size`, in which None keeps the input's size."""
    name = f"adaptive_avg_pool{rank}d"
    input, layout = standardize(name, input, rank, data_format)
    if 0 in input._shape[2:]:
        raise RuntimeError(f"{name}: input {input._shape} has nothing to pool")
    asked: Any = output_size
    if isinstance(asked, Sequence) and len(asked) == rank:
        asked = [old if new is None else new for old, new in zip(input._shape[2:], asked)]
    sizes = per_axis(asked, rank, "output_size")
    return layout.restore(dispatch(ops.adaptive_avg_pool, input, sizes=sizes))


max_pool1d = with_rank(max_pool, 1)
max_pool2d = with_rank(max_pool, 2)
max_pool3d = with_rank(max_pool, 3)
avg_pool1d = with_rank(avg_pool, 1)
avg_pool2d = with_rank(avg_pool, 2)
avg_pool3d = with_rank(avg_pool, 3)
adaptive_avg_pool1d = with_rank(adaptive_avg_pool, 1)
adaptive_avg_pool2d = with_rank(adaptive_avg_pool, 2)
adaptive_avg_pool3d = with_rank(adaptive_avg_pool, 3)
