"""3x3 convolution at stride 1 in NumPy, by Winograd's F(2x2, 3x3): 16 multiplications for 36.

An infinity or a NaN would spoil its whole tile, so the functions then return None, and the caller
sums directly. Images are `(batch, rows, columns, channels)`. Their even and odd columns are kept
apart, which gives NumPy whole rows to loop over.
"""

import numpy as np
from numpy import ndarray as Array

from ofjax.engine.host import parallel

_FILTER_ROWS = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)
_FILTERS = np.kron(_FILTER_ROWS, _FILTER_ROWS)

MIN_CHANNELS, MIN_POSITIONS = 64, 384
_UNBUFFERED = 256  # NumPy copies rows that are shorter than its buffer, at twice the cost.


def convolve(x: Array, kernel: Array, padding: tuple) -> Array | None:
    """With a kernel of `(3, 3, in, out)`, and paddings that are not negative."""
    height, width = (size + sum(edges) - 2 for size, edges in zip(x.shape[1:], padding))
    (top, _), (left, _) = padding
    filters, outputs = _transformed(kernel), kernel.shape[-1]
    result = np.empty((len(x), -(-height // 2), 2, -(-width // 2), 2, outputs), x.dtype)
    totals = []

    def compute(block: parallel.Block) -> None:
        target = result[block]
        rows, columns = target.shape[1], target.shape[3]
        tiles = _input_tiles(x[block[0]], top - 2 * block[1].start, left, rows, columns)
        products = (tiles @ filters).reshape(4, 4, len(target), rows, columns, outputs)
        halves = np.empty((2, *products.shape[1:]), x.dtype)
        _to_pair(products, halves)
        _to_pair(halves.swapaxes(0, 1), target.transpose(4, 2, 0, 1, 3, 5))
        totals.append(target.sum())

    elements = 4 * result.size // outputs * max(kernel.shape[2:])
    parallel.each(compute, parallel.blocks(len(x), result.shape[1], elements))
    if not np.isfinite(totals).all():
        return None
    whole = result.reshape(len(x), 2 * result.shape[1], -1, outputs)
    return parallel.row_major(whole[:, :height, :width])


def weight_gradient(x: Array, grad: Array, padding: tuple) -> Array | None:
    """`(3, 3, in, out)`, from the input and the result's gradient."""
    (top, _), (left, _) = padding
    rows, columns = (-(-size // 2) for size in grad.shape[1:3])
    inputs, outputs = x.shape[-1], grad.shape[-1]

    def compute(block: parallel.Block) -> Array:
        samples, first, count = block[0], 2 * block[1].start, block[1].stop - block[1].start
        tiles = _input_tiles(x[samples], top - first, left, count, columns)
        spread = _from_pair(*_by_parity(grad[samples], -first, 0, 2 * count, columns))
        spread = _from_pair(spread[:, :, 0::2], spread[:, :, 1::2])
        return spread.reshape(16, -1, outputs).mT @ tiles

    elements = 16 * len(x) * rows * columns * max(inputs, outputs)
    total = parallel.total(compute, parallel.blocks(len(x), rows, elements))
    # In memory, as the weight is.
    result = (total.reshape(16, -1).T @ _FILTERS).reshape(outputs, inputs, 3, 3)
    return result.transpose(2, 3, 1, 0) if np.isfinite(result.sum()) else None


def _transformed(kernel: Array) -> Array:
    """`(16, in, out)`. A kernel has its taps last in memory, and is copied in its own order."""
    if abs(kernel.strides[2]) < abs(kernel.strides[3]):
        return _transformed(kernel.mT).mT
    taps = np.ascontiguousarray(kernel.transpose(2, 3, 0, 1)).reshape(-1, 9)
    filters = np.empty((16, len(taps)), kernel.dtype)
    parts = parallel.parts(len(taps), filters.size)
    parallel.each(lambda part: np.matmul(_FILTERS, taps[part].T, filters[:, part]), parts)
    return filters.reshape(16, *kernel.shape[2:])


def _by_parity(x: Array, top: int, left: int, rows: int, columns: int) -> Array:
    """The even columns and the odd, of a frame of zeros in which `x` starts at `top` and `left`."""
    frame = np.zeros((2, len(x), rows, columns, x.shape[-1]), x.dtype)
    inside, down = x[:, max(-top, 0) : max(rows - top, 0)], max(top, 0)
    for first in (0, 1):
        part, (across, parity) = inside[:, :, first::2], divmod(left + first, 2)
        frame[parity, :, down : down + part.shape[1], across : across + part.shape[2]] = part
    return frame


def _input_tiles(x: Array, top: int, left: int, rows: int, columns: int) -> Array:
    """`(16, tiles, channels)`, for so many rows and columns of tiles."""
    even, odd = _by_parity(x, top, left, 2 * rows + 2, columns + 1)
    mixed = _from_four(even[:, :, :-1], odd[:, :, :-1], even[:, :, 1:], odd[:, :, 1:])
    tiles = _from_four(*[mixed[:, :, i : i + 2 * rows : 2] for i in range(4)])
    return tiles.reshape(16, -1, x.shape[-1])


@np.errstate()
def _from_four(a: Array, b: Array, c: Array, d: Array) -> Array:
    """The transform of four neighbouring inputs."""
    np.setbufsize(_UNBUFFERED)
    out = np.empty((4, *a.shape), a.dtype)
    np.subtract(a, c, out[0])
    np.add(b, c, out[1])
    np.subtract(c, b, out[2])
    np.subtract(b, d, out[3])
    return out


def _to_pair(products: Array, out: Array) -> None:
    """From four products to two neighbouring results. It uses up the products."""
    a, b, c, d = products
    np.add(np.add(a, b, a), c, out[0])
    np.subtract(np.subtract(b, c, b), d, out[1])


def _from_pair(a: Array, b: Array) -> Array:
    """The transpose of `_to_pair`."""
    out = np.empty((4, *a.shape), a.dtype)
    out[0] = a
    np.add(a, b, out[1])
    np.subtract(a, b, out[2])
    np.negative(b, out[3])
    return out
