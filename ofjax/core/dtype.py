"""Element types."""

from __future__ import annotations

import builtins
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np

from ofjax.core.dialect import varies


class DType:
    """The type of a tensor's elements, such as `flow.float32`.

    >>> flow.ones(2).dtype
    oneflow.float32
    """

    _by_numpy: ClassVar[dict[np.dtype, DType]] = {}

    def __init__(self, scalar_type: Any, tensor_type: str) -> None:
        self.numpy = np.dtype(scalar_type)
        self.tensor_type = f"oneflow.{tensor_type}Tensor"
        self.bytes = self.itemsize = self.numpy.itemsize
        self.is_floating_point = builtins.bool(jnp.issubdtype(self.numpy, jnp.floating))
        self.is_complex = self.numpy.kind == "c"
        self.is_inexact = self.is_floating_point or self.is_complex
        self.is_integer = self.numpy.kind in "iu"
        self.is_signed = self.numpy.kind not in "ub"
        self._by_numpy[self.numpy] = self

    @varies
    def __repr__(self) -> str:
        return f"oneflow.{self.numpy.name}"

    def __reduce__(self) -> str:
        return self.numpy.name


bool = DType(np.bool_, "Bool")
uint8 = DType(np.uint8, "Byte")
int8 = DType(np.int8, "Char")
int16 = DType(np.int16, "Short")
int32 = DType(np.int32, "Int")
int64 = DType(np.int64, "Long")
float16 = DType(np.float16, "Half")
bfloat16 = DType(jnp.bfloat16, "BFloat16")
float32 = DType(np.float32, "Float")
float64 = DType(np.float64, "Double")
complex64 = DType(np.complex64, "ComplexFloat")
complex128 = DType(np.complex128, "ComplexDouble")
# PyTorch's, for holding and converting data.
uint16 = DType(np.uint16, "UInt16")
uint32 = DType(np.uint32, "UInt32")
uint64 = DType(np.uint64, "UInt64")
float8_e4m3fn = DType(jnp.float8_e4m3fn, "Float8_e4m3fn")
float8_e5m2 = DType(jnp.float8_e5m2, "Float8_e5m2")

_PYTHON_TYPES = {builtins.bool: bool, int: int64, float: float64, complex: complex128}
_default = float32


def get_default_dtype() -> DType:
    """The dtype of new floating-point tensors, and so of new parameters."""
    return _default


def set_default_dtype(dtype: DType) -> None:
    """Choose the dtype of new floating-point tensors. As in OneFlow, promotion is not affected.

    >>> flow.set_default_dtype(flow.float64)
    >>> flow.zeros(1).dtype, (flow.arange(2) / 2).dtype
    (oneflow.float64, oneflow.float32)
    >>> flow.set_default_dtype(flow.float32)
    """
    global _default
    if not (isinstance(dtype, DType) and dtype.is_floating_point):
        raise TypeError(f"the default dtype must be a floating-point one, not {dtype!r}")
    _default = dtype


def set_default_tensor_type(tensor_type: Any) -> None:
    """`set_default_dtype`, by a type such as `flow.DoubleTensor`, or by its name."""
    is_name = isinstance(tensor_type, str)
    if getattr(tensor_type, "is_cuda", False):
        raise TypeError(f"the default tensor type must be the CPU's, not {tensor_type}")
    set_default_dtype(of_tensor_type(tensor_type) if is_name else tensor_type.dtype)


def dtypes() -> list[DType]:
    """Every dtype."""
    return list(DType._by_numpy.values())


def convert_oneflow_dtype_to_numpy_dtype(oneflow_dtype: DType) -> type:
    """The NumPy scalar type of a dtype."""
    return oneflow_dtype.numpy.type


def of_numpy(dtype: np.dtype) -> DType:
    """The dtype of a NumPy array's elements."""
    try:
        return DType._by_numpy[dtype]
    except KeyError:
        supported = ", ".join(known.name for known in DType._by_numpy)
        raise TypeError(f"a tensor cannot hold {dtype} data; use one of {supported}") from None


def resolve(dtype: DType | type | None, default: DType) -> DType:
    """Read a `dtype=` argument."""
    if dtype is None:
        return default
    if isinstance(dtype, DType):
        return dtype
    if dtype in _PYTHON_TYPES:
        return _PYTHON_TYPES[dtype]
    raise TypeError(f"dtype must be a oneflow.dtype such as flow.float32, not {dtype!r}")


def of_tensor_type(name: str) -> DType:
    """The dtype behind a name such as "oneflow.FloatTensor"."""
    for dtype in DType._by_numpy.values():
        if dtype.tensor_type == name:
            return dtype
    raise ValueError(f"{name!r} is no tensor type; an example is 'oneflow.FloatTensor'")


class FloatInfo:
    """The limits of a floating-point dtype.

    >>> flow.finfo(flow.float16).max
    65504.0
    """

    def __init__(self, dtype: DType | None = None) -> None:
        if not (dtype := resolve(dtype, _default)).is_inexact:
            raise TypeError(f"finfo needs a floating-point dtype, not {dtype}; use iinfo")
        limits = jnp.finfo(dtype.numpy)
        self.dtype, self.bits = dtype, limits.bits
        self.min, self.max = float(limits.min), float(limits.max)
        self.eps, self.tiny = float(limits.eps), float(limits.tiny)
        self.smallest_normal = self.tiny
        self.resolution = float(limits.resolution)


class IntInfo:
    """The limits of an integer dtype.

    >>> flow.iinfo(flow.int8).max
    127
    """

    def __init__(self, dtype: DType) -> None:
        if not dtype.is_integer:
            raise TypeError(f"iinfo needs an integer dtype, not {dtype}")
        limits = np.iinfo(dtype.numpy)
        self.dtype, self.bits, self.min, self.max = dtype, limits.bits, limits.min, limits.max
