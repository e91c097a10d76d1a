"""Autocast: which half precision, if any, the ops of each kind of device compute in."""

from __future__ import annotations

import contextlib

from ofjax.core import dtype as dtypes
from ofjax.core.context import context
from ofjax.core.dtype import DType
from ofjax.core.tensor.base import TensorBase

_HALVES = dtypes.float16, dtypes.bfloat16
_CASTABLE = (*_HALVES, dtypes.float32)


def require_half(dtype: DType) -> DType:
    """Refuse a dtype that autocast cannot compute in."""
    if dtype not in _HALVES:
        raise ValueError(f"mixed precision needs flow.float16 or flow.bfloat16, not {dtype!r}")
    return dtype


class autocast(contextlib.ContextDecorator):
    """A block, or a function, in which matrix products and convolutions run in half precision.

    It applies to the tensors on `device_type`, "cpu" or "cuda", where `dtype` is by default
    bfloat16 and float16. Losses, and ops that could overflow, run in float32.

    >>> with flow.autocast("cpu"):
    ...     logits = nn.Linear(2, 3)(flow.ones(1, 2))
    ...     loss = F.cross_entropy(logits, flow.tensor([0]))
    >>> logits.dtype, loss.dtype
    (oneflow.bfloat16, oneflow.float32)
    """

    def __init__(
        self,
        device_type: str,
        dtype: DType | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if device_type not in context.autocast_defaults:
            raise ValueError(f"autocast's device_type is 'cpu' or 'cuda', not {device_type!r}")
        self._kind, self._enabled = device_type, enabled
        self._dtype = require_half(dtype) if enabled and dtype is not None else None
        self._outer: list[tuple] = []

    def _recreate_cm(self) -> autocast:
        """A decorated function may run in several threads at once."""
        return autocast(self._kind, self._dtype, self._enabled)

    def __enter__(self) -> None:
        self._outer.append(context.autocast)
        _switch(
            self._kind, (self._dtype or get_autocast_dtype(self._kind)) if self._enabled else None
        )

    def __exit__(self, *exception: object) -> None:
        context.autocast = self._outer.pop()


def _switch(device_type: str, half: DType | None) -> None:
    halves = {kind: dtype for kind, dtype in context.autocast if kind != device_type}
    if half is not None:
        halves[device_type] = half.numpy
    context.autocast = tuple(sorted(halves.items()))


def set_autocast_enabled(enabled: bool) -> None:
    """Turn this thread's autocast on for the GPU, or off for all devices."""
    if enabled:
        _switch("cuda", get_autocast_dtype("cuda"))
    else:
        context.autocast = ()


def _set_dtype(device_type: str, dtype: DType) -> None:
    context.autocast_defaults[device_type] = require_half(dtype).numpy
    if is_autocast_enabled(device_type):
        _switch(device_type, dtype)


def set_autocast_cpu_dtype(dtype: DType) -> None:
    """Choose this thread's half precision for the CPU, now and for blocks that name none."""
    _set_dtype("cpu", dtype)


def set_autocast_gpu_dtype(dtype: DType) -> None:
    """As `set_autocast_cpu_dtype`, for the GPU."""
    _set_dtype("cuda", dtype)


def set_autocast_cache_enabled(enabled: bool) -> None:
    """A hint without effect: there is no cache, as a cast is a part of the op that needs it."""


def is_autocast_cache_enabled() -> bool:
    """False: there is no cache of cast weights."""
    return False


def clear_autocast_cache() -> None:
    """A hint without effect: there is no cache of cast weights."""


def is_autocast_enabled(device_type: str | None = None) -> bool:
    """Whether autocast is on: for one kind of device, or for any."""
    return any(device_type in (None, kind) for kind, _ in context.autocast)


def get_autocast_dtype(device_type: str) -> DType:
    """The half precision in force on a kind of device, or else its default one."""
    default = context.autocast_defaults[device_type]
    return dtypes.of_numpy(dict(context.autocast).get(device_type, default))


def get_autocast_cpu_dtype() -> DType:
    """`get_autocast_dtype("cpu")`."""
    return get_autocast_dtype("cpu")


def get_autocast_gpu_dtype() -> DType:
    """`get_autocast_dtype("cuda")`."""
    return get_autocast_dtype("cuda")


def dtypes_agree(*tensors: TensorBase) -> bool:
    """Whether the operands of a matrix product have one dtype, or autocast will give them one."""
    found = {tensor.dtype for tensor in tensors}
    return len(found) == 1 or (
        found <= {*_CASTABLE} and is_autocast_enabled(tensors[0]._place.kind)
    )
