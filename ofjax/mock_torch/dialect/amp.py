"""Where `torch.amp` differs from `oneflow.amp`."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

from ofjax import amp as _amp, cuda as _cuda
from ofjax._tensor import Tensor
from ofjax.core import trees
from ofjax.core.context import context
from ofjax.core.dispatch.autocast import get_autocast_dtype, is_autocast_enabled
from ofjax.core.dtype import DType, float64


class GradScaler(_amp.GradScaler):
    """A scaler for a kind of device. One for "cuda" is disabled if there is no GPU."""

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if not isinstance(device, str):
            raise TypeError(f"a GradScaler first takes a kind of device, but got {device!r}")
        if enabled and device == "cuda" and not _cuda.is_available():
            warnings.warn(
                "this GradScaler is disabled, as it is for a GPU and there is none", stacklevel=2
            )
            enabled = False
        super().__init__(init_scale, growth_factor, backoff_factor, growth_interval, enabled)


def is_autocast_available(device_type: str) -> bool:
    """Whether `autocast` takes this kind of device."""
    return device_type in context.autocast_defaults


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: DType | None = None
) -> Any:
    """Decorate a Function's `forward`, so that `custom_bwd` can repeat its autocast.

    With `cast_inputs`, a call under autocast gets its floating tensors in that dtype instead, and
    runs without autocast.
    """
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    def cast(leaf: Any) -> Any:
        is_here = isinstance(leaf, Tensor) and leaf._place.kind == device_type
        is_due = is_here and leaf.is_floating_point() and leaf.dtype is not float64
        return leaf.to(cast_inputs) if is_due else leaf

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        is_on = is_autocast_enabled(device_type)
        if is_on and cast_inputs is not None:
            (args, kwargs), is_on = trees.mapped(cast, (args, kwargs)), False
        ctx._forward_autocast = get_autocast_dtype(device_type), is_on
        with _amp.autocast(device_type, *ctx._forward_autocast):
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """Decorate a Function's `backward`, so that it runs under the autocast that `forward` had."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        with _amp.autocast(device_type, *ctx._forward_autocast):
            return bwd(ctx, *args, **kwargs)

    return backward
