"""New tensors: from data, or filled with a pattern."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ofjax.core import dtype as dtypes
from ofjax.core.context import context
from ofjax.core.device import DeviceLike
from ofjax.core.dispatch.dispatcher import dispatch, read, value_of
from ofjax.core.dtype import DType
from ofjax.core.placement import Placement, SbpLike, global_layout_of, new_place
from ofjax.core.size import new_shape
from ofjax.core.spmd.object_broadcast import require_same_on_all
from ofjax.core.spmd.resharding import value_at
from ofjax.core.tensor.base import TensorBase, alias, require_tensors, wrap
from ofjax.core.tensor.storage import Shared, Storage
from ofjax.core.tensor.view import View
from ofjax.engine.place import CPU, GlobalLayout, Location
from ofjax.engine.value import Number, Scalar
from ofjax.functions.conversion import to
from ofjax.functions.global_tensors import to_global
from ofjax.functions.gradients import requires_grad_
from ofjax.functions.keywords import factory_keywords, keywords, options_of
from ofjax_ops import shape as ops

if TYPE_CHECKING:
    from ofjax._tensor import Tensor

SizeLike = int | Sequence[int]


def number(value: Any) -> Any:
    """Read an argument that must be one number, given as such or in a NumPy scalar or tensor."""
    value = value.item() if hasattr(value, "item") else value
    if not isinstance(value, Number):
        raise TypeError(f"expected a number, but got {value!r}")
    return value


def dtype_for(*numbers: Number) -> DType:
    """The dtype of a tensor of these Python numbers."""
    default = dtypes.get_default_dtype()
    if any(isinstance(value, complex) for value in numbers):
        return dtypes.complex128 if default is dtypes.float64 else dtypes.complex64
    if any(isinstance(value, float) for value in numbers):
        return default
    return dtypes.bool if all(isinstance(value, bool) for value in numbers) else dtypes.int64


def _from_host(
    array: np.ndarray, dtype: DType, device: DeviceLike | None, requires_grad: bool
) -> Tensor:
    if array.dtype.kind == "c" and not dtype.is_complex:
        raise TypeError(f"{dtype} cannot hold complex numbers; take their .real")
    with np.errstate(all="ignore"):
        copy = np.array(array, dtype.numpy, order="C")
    return requires_grad_(wrap(value_at(copy, new_place(device, copy.shape))), requires_grad)


def tensor(
    data: Any,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    *,
    requires_grad: bool = False,
    pin_memory: bool = False,
    placement: Placement | None = None,
    sbp: SbpLike | None = None,
) -> Tensor:
    """A tensor with a copy of `data`: a number, nested lists, a NumPy array or a tensor.

    An array or a tensor keeps its dtype. Other floats get the default dtype, and ints int64. With
    a `placement` and an `sbp` the result is global: each of its ranks must give the same data, or
    else, as for `to_global`, a local tensor that is its piece. Without them, a global tensor
    gives its local piece.

    >>> flow.tensor([[1, 2], [3, 4]])
    tensor([[1, 2],
            [3, 4]], dtype=oneflow.int64)
    """
    is_spread = placement is not None or sbp is not None
    if is_spread and not isinstance(device, Location | None):
        raise TypeError(f"a tensor cannot have both the device {device} and a placement")
    if isinstance(data, TensorBase):
        copy = wrap(value_of(data))
        if copy.is_global and not (is_spread or isinstance(device, GlobalLayout)):
            copy = copy.to_local(copy=True)
        copy = to(copy, device=None if is_spread else device, dtype=dtype)
        return requires_grad_(to_global(copy, placement, sbp) if is_spread else copy, requires_grad)
    array = data if isinstance(data, np.ndarray) else np.asarray(_without_tensors(data))
    if array.dtype.kind in "OSU":
        raise TypeError(f"a tensor needs numbers that fit in 64 bits, but got {data!r:.80}")
    if dtype is None:
        dtype = dtypes.of_numpy(array.dtype.newbyteorder("="))
        if array is not data and dtype in (dtypes.float64, dtypes.complex128):
            dtype = dtype_for(array.dtype.type().item())
    if is_spread:
        device = global_layout_of(placement, sbp, device)
        require_same_on_all(array, device)
    return _from_host(array, dtypes.resolve(dtype, dtypes.float32), device, requires_grad)


def _without_tensors(data: Any) -> Any:
    if isinstance(data, TensorBase):
        return read(data).item() if data._shape in ((), (1,)) else read(data)
    if isinstance(data, list | tuple) and not set(map(type, data)) <= {bool, int, float}:
        return [_without_tensors(item) for item in data]
    return data


@keywords(obj="ndarray")
def from_numpy(ndarray: np.ndarray) -> Tensor:
    """A tensor that shares memory with the array: a write to either shows in the other.

    >>> array = np.zeros(2, np.float32)
    >>> shared = flow.from_numpy(array)
    >>> array[0] = 5
    >>> shared.add_(1).tolist(), array.tolist()
    ([6.0, 1.0], [6.0, 1.0])
    """
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy needs a NumPy array, but got {type(ndarray).__name__}")
    dtype = dtypes.of_numpy(ndarray.dtype)
    if context.capture is not None:
        return _from_host(ndarray, dtype, CPU, False)
    array = np.asarray(ndarray)
    view = View(array.shape, tuple(stride // array.itemsize for stride in array.strides))
    return alias(Storage(Shared(array)), None if array.flags.c_contiguous else view)


def frombuffer(
    buffer: Any, dtype: DType, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> Tensor:
    """A vector that shares memory with an object such as a `bytearray`."""
    return requires_grad_(
        from_numpy(np.frombuffer(buffer, dtype.numpy, count, offset)), requires_grad
    )


def as_tensor(data: Any, dtype: DType | None = None, device: DeviceLike | None = None) -> Tensor:
    """`data` as a tensor, without a copy if it is a tensor or an array that already fits."""
    if isinstance(data, np.ndarray) and (dtype is None or data.dtype == getattr(dtype, "numpy", 0)):
        data = from_numpy(data)
    if isinstance(data, TensorBase):
        return to(data, device=device, dtype=dtype)  # type: ignore[arg-type]
    return tensor(data, dtype, device)


@factory_keywords
def full(
    size: SizeLike,
    fill_value: Number | Tensor,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    *,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor with one value everywhere. The default dtype is that of `tensor(fill_value)`.

    >>> flow.full((2,), 0.5)
    tensor([0.5000, 0.5000], dtype=oneflow.float32)
    """
    fill: Any
    if isinstance(fill_value, TensorBase) and fill_value.ndim == 0:
        fill, default = value_of(fill_value), fill_value.dtype
    else:
        fill = number(fill_value)
        default = dtype_for(fill)
    numpy_dtype = dtypes.resolve(dtype, default).numpy
    shape = new_shape((size,))
    place = new_place(device, shape)
    result = dispatch(ops.full, fill, shape=shape, dtype=numpy_dtype, place=place)
    return requires_grad_(result, requires_grad)


@options_of(full)
def scalar_tensor(s: Number | Tensor, *, dtype: DType | None = None, **options: Any) -> Tensor:
    """A 0-d tensor, in the default dtype."""
    return full((), s, dtype or dtypes.get_default_dtype(), **options)


@factory_keywords
def zeros(
    *sizes: SizeLike,
    size: SizeLike | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of zeros, in the default dtype. The sizes come one by one, or in a sequence."""
    return full(shape_argument(sizes, size), 0.0, dtype, device, requires_grad=requires_grad)


@factory_keywords
def ones(
    *sizes: SizeLike,
    size: SizeLike | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of ones, in the default dtype. The sizes come one by one, or in a sequence."""
    return full(shape_argument(sizes, size), 1.0, dtype, device, requires_grad=requires_grad)


@options_of(zeros)
def empty(*sizes: SizeLike, **options: Any) -> Tensor:
    """A tensor to be filled later. It takes the options of `zeros`, and holds zeros until then."""
    return zeros(*sizes, **options)


@options_of(zeros)
def empty_strided(size: SizeLike, stride: SizeLike, **options: Any) -> Tensor:
    """`empty`, with these strides."""
    shape, strides = new_shape((size,)), new_shape((stride,))
    span = 0 if 0 in shape else 1 + sum((length - 1) * step for length, step in zip(shape, strides))
    requires_grad = options.pop("requires_grad", False)
    return requires_grad_(empty(span, **options).as_strided(shape, strides).detach(), requires_grad)


def shape_argument(sizes: Sequence[SizeLike], size: SizeLike | None) -> tuple[int, ...]:
    """Read a shape that is given either by position or as `size=`."""
    if sizes and size is not None:
        raise TypeError(f"the size is given twice: as {sizes} and as size={size}")
    return new_shape(sizes if size is None else (size,))


def like(input: Tensor, dtype: DType | None, device: DeviceLike | None) -> dict[str, Any]:
    """The `dtype` and `device` arguments for a new tensor that takes after `input`."""
    require_tensors(input)
    return {"dtype": dtype or input.dtype, "device": input._place if device is None else device}


@factory_keywords
def new_full(
    input: Tensor,
    size: SizeLike,
    fill_value: Number | Tensor,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    *,
    requires_grad: bool = False,
) -> Tensor:
    """`full`, with the input's dtype and device by default."""
    options = like(input, dtype, device)
    if device is None and isinstance(input._place, GlobalLayout):
        options["device"] = input._place.fitted(len(new_shape((size,))))
    return full(size, fill_value, **options, requires_grad=requires_grad)


def _shape_or_own(
    input: Tensor, sizes: Sequence[SizeLike], size: SizeLike | None
) -> tuple[int, ...]:
    require_tensors(input)
    return input._shape if size is None and not sizes else shape_argument(sizes, size)


@options_of(new_full)
def new_zeros(
    input: Tensor, *sizes: SizeLike, size: SizeLike | None = None, **options: Any
) -> Tensor:
    """`zeros`, with the input's dtype and device by default, and as in OneFlow its shape."""
    return new_full(input, _shape_or_own(input, sizes, size), 0, **options)


@options_of(new_full)
def new_ones(
    input: Tensor, *sizes: SizeLike, size: SizeLike | None = None, **options: Any
) -> Tensor:
    """`ones`, with the input's dtype and device by default, and as in OneFlow its shape."""
    return new_full(input, _shape_or_own(input, sizes, size), 1, **options)


def new_tensor(
    input: Tensor,
    data: Any,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    placement: Placement | None = None,
    sbp: SbpLike | None = None,
) -> Tensor:
    """`tensor`, with the input's dtype and device by default, or broadcast on its placement."""
    dtype = like(input, dtype, device)["dtype"]
    device = input._place.whole if device is None else device
    return tensor(data, dtype, device, requires_grad=requires_grad, placement=placement, sbp=sbp)


@options_of(new_full)
def full_like(input: Tensor, fill_value: Number | Tensor, *args: Any, **options: Any) -> Tensor:
    """`full`, with the input's shape, and its dtype and device by default."""
    require_tensors(input)
    return new_full(input, input._shape, fill_value, *args, **options)


@options_of(new_full)
def zeros_like(input: Tensor, *args: Any, **options: Any) -> Tensor:
    """`zeros`, with the input's shape, and its dtype and device by default."""
    return full_like(input, 0, *args, **options)


@options_of(new_full)
def ones_like(input: Tensor, *args: Any, **options: Any) -> Tensor:
    """`ones`, with the input's shape, and its dtype and device by default."""
    return full_like(input, 1, *args, **options)


new_empty = new_zeros
empty_like = zeros_like


@factory_keywords
def arange(
    start: Scalar = 0,
    end: Scalar | None = None,
    step: Scalar = 1,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    *,
    requires_grad: bool = False,
) -> Tensor:
    """The numbers from `start` up to `end`, which is left out. One argument alone is the end.

    >>> flow.arange(1, 7, 2).tolist()
    [1, 3, 5]
    """
    start, end, step = map(number, (0, start, step) if end is None else (start, end, step))
    if step == 0 or (end - start) * step < 0 or not math.isfinite(end - start):
        raise RuntimeError(f"arange cannot get from {start} to {end} in steps of {step}")
    if all(isinstance(bound, int) for bound in (start, end, step)):
        default, count = dtypes.int64, -((start - end) // step)
    else:
        default, count = dtypes.float32, math.ceil((end - start) / step)
    # Made on the host, so that these can be checked at the call when they serve as indices.
    values = start + step * np.arange(count)
    return _from_host(values, dtypes.resolve(dtype, default), device, requires_grad)


@factory_keywords
def linspace(
    start: Scalar,
    end: Scalar,
    steps: int,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    *,
    requires_grad: bool = False,
) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`, both included."""
    values = np.linspace(number(start), number(end), new_shape((steps,))[0])
    return _from_host(values, dtypes.resolve(dtype, dtypes.float32), device, requires_grad)


@factory_keywords
def logspace(
    start: Scalar,
    end: Scalar,
    steps: int,
    base: Scalar = 10.0,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    *,
    requires_grad: bool = False,
) -> Tensor:
    """`base` to the powers that `linspace` gives."""
    values = np.logspace(number(start), number(end), new_shape((steps,))[0], base=float(base))
    return _from_host(values, dtypes.resolve(dtype, dtypes.float32), device, requires_grad)


@factory_keywords
def eye(
    n: int,
    m: int | None = None,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """An `n` by `m` matrix, square by default, with ones on its diagonal and zeros elsewhere."""
    rows, columns = new_shape((n, n if m is None else m))
    values = np.eye(rows, columns, dtype=np.bool_)
    return _from_host(values, dtypes.resolve(dtype, dtypes.float32), device, requires_grad)


def tril_indices(
    row: int,
    col: int,
    offset: int = 0,
    *,
    dtype: DType = dtypes.int64,
    device: DeviceLike | None = None,
) -> Tensor:
    """The rows, and below them the columns, of the elements that `tril` keeps of a matrix."""
    return _from_host(np.stack(np.tril_indices(row, offset, col)), dtype, device, False)


def triu_indices(
    row: int,
    col: int,
    offset: int = 0,
    *,
    dtype: DType = dtypes.int64,
    device: DeviceLike | None = None,
) -> Tensor:
    """As `tril_indices`, for `triu`."""
    return _from_host(np.stack(np.triu_indices(row, offset, col)), dtype, device, False)
