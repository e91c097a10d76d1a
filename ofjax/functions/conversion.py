"""Moving elements: to another dtype, device or tensor, and out to Python and NumPy."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ofjax.core import dtype as dtypes
from ofjax.core.autodiff import backward
from ofjax.core.autodiff.grad_mode import GradMode
from ofjax.core.context import context
from ofjax.core.device import Device, DeviceLike, place_of
from ofjax.core.dispatch.dispatcher import dispatch, read, take_on_host, value_of
from ofjax.core.dispatch.promotion import kind_of, promote
from ofjax.core.dispatch.queueing import before_read, transferred
from ofjax.core.dtype import DType
from ofjax.core.size import expands_to
from ofjax.core.spmd.object_broadcast import require_same_on_all
from ofjax.core.spmd.resharding import value_at
from ofjax.core.tensor.base import TensorBase, edge_of, require_tensors, wrap
from ofjax.core.tensor.mutation import assign, is_trained
from ofjax.engine.place import CPU, META, GlobalLayout, Location, Place
from ofjax.engine.value import SCALAR_SPECS, Number, Spec
from ofjax.functions.global_tensors import placed
from ofjax.functions.gradients import cleared_rows
from ofjax.functions.keywords import keywords
from ofjax_ops import pointwise

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


def parse_destination(
    arguments: tuple, dtype: DType | None, device: DeviceLike | None
) -> tuple[DType | None, DeviceLike | None]:
    """Read the arguments of `to`: a device, a dtype, both, or a tensor that has them."""
    for argument in arguments:
        if isinstance(argument, TensorBase.tensor_class) and dtype is None and device is None:
            dtype, device = (
                argument.dtype,
                argument._place.kind if argument.is_global else argument.device,
            )
        elif isinstance(argument, DType | type) and dtype is None:
            dtype = dtypes.resolve(argument, dtypes.float32)
        elif (
            isinstance(argument, Device | str | Location) or type(argument) is int
        ) and device is None:
            device = argument
        elif argument is not None:
            raise TypeError(f"to() takes a device, a dtype or a tensor, but got {arguments}")
    return dtype, device


@keywords("memory_format")
def to(
    input: Tensor,
    *destination: Tensor | DType | DeviceLike | None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    copy: bool = False,
    non_blocking: bool = False,
) -> Tensor:
    """The tensor with another dtype, device or both. It is the same tensor if nothing changes.

    >>> flow.tensor([1.9, -1.9]).to(flow.int32)
    tensor([ 1, -1], dtype=oneflow.int32)
    """
    require_tensors(input)
    if (
        len(destination) == 1
        and destination[0] is input.dtype
        and not (dtype or device is not None or copy)
    ):
        return input  # Models ask for the dtype that they have, several times in each block.
    if destination and destination[0] is TensorBase.tensor_class:  # How OneFlow unwraps a proxy.
        return input
    if destination and hasattr(destination[0], "of_tensor"):
        return destination[0].of_tensor(input)  # type: ignore[union-attr]
    if destination and type(destination[-1]) is bool:  # `non_blocking`, and perhaps `copy`.
        flags = [item for item in destination if type(item) is bool]
        destination, copy = destination[: -len(flags)], copy or any(flags[1:])
    dtype, device = parse_destination(destination, dtype, device)
    dtype, place = dtypes.resolve(dtype, input.dtype), _destination(input, device)
    if isinstance(place, GlobalLayout) and place != input._place:
        input, copy = placed(input, place), False
    if dtype is input.dtype and place == input._place:
        return clone(input) if copy else input
    if dtype is input.dtype and isinstance(place, Place) and not _is_recorded(input):
        return wrap(transferred(value_of(input), place))
    return dispatch(pointwise.cast, input, dtype=dtype.numpy, place=place)


def _is_recorded(input: Tensor) -> bool:
    """Whether a move to another device must be an op: for the tape, a Graph or a recomputation."""
    is_taped = context.grad_enabled and edge_of(input) is not None
    return is_taped or context.capture is not None or context.region is not None


def _destination(input: Tensor, device: DeviceLike | None) -> Location:
    """A global tensor keeps its ranks and its sbp, and changes only its kind of device."""
    own = input._place
    place = place_of(device, own)
    if not isinstance(own, GlobalLayout) or isinstance(place, GlobalLayout):
        return place
    if place == META or (isinstance(device, str) and ":" in device and context.global_mode is None):
        raise RuntimeError(f"a global tensor can move to 'cpu' or 'cuda', but not to {device!r}")
    return own._replace(kind=place.kind)


@keywords("pin_memory")
def cast(x: Tensor, dtype: DType) -> Tensor:
    """The tensor with another dtype."""
    if isinstance(x, TensorBase) and x.dtype is dtype:
        return x
    return to(x, dtype=dtype)


@keywords("memory_format")
def clone(input: Tensor) -> Tensor:
    """A copy that shares no memory with the input, and passes gradients on to it.

    >>> x = flow.zeros(2)
    >>> x.clone().add_(1).tolist(), x.tolist()
    ([1.0, 1.0], [0.0, 0.0])
    """
    return backward.clone(input)


def result_type(*terms: Tensor | Number) -> DType:
    """The dtype of the sum of these tensors and numbers.

    >>> flow.result_type(flow.tensor([1]), 0.5)
    oneflow.float32
    """
    specs = [
        t._spec if isinstance(t, TensorBase) else SCALAR_SPECS[type(np.asarray(t).item())]
        for t in terms
    ]
    return dtypes.of_numpy(promote(list(map(kind_of, specs))))


def promote_types(type1: DType, type2: DType) -> DType:
    """The dtype of the sum of two tensors of these dtypes."""
    specs = [Spec((1,), dtype.numpy, CPU) for dtype in (type1, type2)]
    return dtypes.of_numpy(promote(list(map(kind_of, specs))))


def type_as(input: Tensor, other: Tensor) -> Tensor:
    """The tensor with the dtype and device of another."""
    return to(input, other)


def type_(input: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """The name of the tensor's type; or, given a dtype or a tensor type, the tensor in it."""
    if dtype is None:
        return input.dtype.tensor_type.replace(".", ".cuda." if input.is_cuda else ".")
    if isinstance(dtype, str):
        return to(
            input,
            "cuda" if ".cuda." in dtype else "cpu",
            dtypes.of_tensor_type(dtype.replace(".cuda", "")),
        )
    if hasattr(dtype, "is_cuda"):
        is_moved = dtype.is_cuda != input.is_cuda
        return to(input, ("cuda" if dtype.is_cuda else "cpu") if is_moved else None, dtype.dtype)
    return to(input, dtype=getattr(dtype, "dtype", dtype))


@keywords(other="src")
def copy_(input: Tensor, src: Tensor | np.ndarray | Number, non_blocking: bool = False) -> Tensor:
    """Overwrite the elements with those of `src`, broadcast and converted as needed.

    As in OneFlow, a leaf that requires grad may be written too; that happens off the tape. A
    global `src` may be on another placement.
    """
    if isinstance(src, np.ndarray):
        array = np.array(src, dtypes.of_numpy(src.dtype).numpy)
        if isinstance(input._place, GlobalLayout):
            require_same_on_all(array, input._place)
        src = wrap(value_at(array, input._place.whole))
    with GradMode(context.grad_enabled and not is_trained(input)):
        if isinstance(src, TensorBase) and src.is_global and input.is_global:
            src = placed(src, input._place if src._shape == input._shape else input._place.whole)
        return set_elements(input, src)


def shape_of(value: Any) -> tuple[int, ...]:
    """`np.shape`, without making an array of a number."""
    return () if isinstance(value, Number) else tuple(np.shape(value))


def set_elements(input: Tensor, src: Tensor | Number) -> Tensor:
    """Write a tensor or a number over all the elements, and record that on the tape."""
    shape = shape_of(src)
    if not expands_to(shape, input._shape):
        raise RuntimeError(
            f"cannot write a value of shape {shape} to a tensor of shape {input._shape}"
        )
    is_taped = context.grad_enabled and edge_of(input) is not None
    if isinstance(src, TensorBase) and src._spec is input._spec and not is_taped:
        return assign(input, clone(src))
    has_history = is_taped or (isinstance(src, TensorBase) and edge_of(src) is not None)
    if input._view is not None and input._view.steps and not has_history and input.is_local:
        # The write broadcasts, so that only it has the view's shape, which is often new.
        filled = dispatch(pointwise.cast, src, dtype=input.dtype.numpy, place=input._place)
    else:
        filled = dispatch(pointwise.overwrite, input, src, place=input._place)
    return assign(input, filled, is_constant=not isinstance(src, TensorBase))


def fill_(input: Tensor, value: Tensor | Number) -> Tensor:
    """Set every element to one value."""
    if np.ndim(value):
        raise RuntimeError(f"fill_ needs a number or a 0-d tensor, not shape {np.shape(value)}")
    return set_elements(input, value)


def zero_(input: Tensor) -> Tensor:
    """Set every element to zero."""
    require_tensors(input)
    return input if cleared_rows(input) else set_elements(input, 0)


def numpy(input: Tensor, dtype: Any = None) -> np.ndarray:
    """The elements as a NumPy array. On the CPU, the two share memory.

    While the array lives, each op on the tensor copies it and each write waits for its result, so
    call `.copy()` on an array that you keep. A NumPy `dtype` gives a copy, and so does
    bfloat16, as float32.

    >>> x = flow.zeros(2)
    >>> x.numpy()[0] = 3
    >>> x.tolist()
    [3.0, 0.0]
    """
    require_tensors(input)
    if dtype is not None or input.dtype is dtypes.bfloat16:
        return read(input).astype(np.float32 if dtype is None else dtype)
    if input._place != CPU or context.capture is not None:
        return np.array(read(input))
    before_read()
    return take_on_host(input._storage.share(), input._view).view()


def as_array(input: Tensor, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
    """NumPy's protocol for `np.asarray(tensor)`."""
    return np.array(
        read(input) if copy and input.dtype is not dtypes.bfloat16 else numpy(input),
        dtype,
        copy=copy,
    )


def tolist(input: Tensor) -> Any:
    """The elements as nested lists of Python numbers."""
    return read(input).tolist()


def item(input: Tensor) -> Any:
    """The only element, as a Python number."""
    if math.prod(input._shape) != 1:
        raise RuntimeError(
            "can only convert a tensor of size 1 to a Python scalar, "
            f"but this one has shape {input._shape}"
        )
    return read(input).item()


def is_nonzero(input: Tensor) -> bool:
    """Whether the only element is not zero."""
    require_tensors(input)
    if any(size != 1 for size in input._shape):
        raise RuntimeError(
            f"bool value of Tensor of shape {input._shape} is ambiguous: use .any() or .all()"
        )
    return bool(item(input))


def as_index(input: Tensor) -> int:
    """The only element of an integer tensor, wherever Python wants an index."""
    if input.dtype.is_inexact or any(size != 1 for size in input._shape):
        raise TypeError(
            f"only one integer can be an index, not a {input.dtype} tensor of shape {input._shape}"
        )
    return int(item(input))
