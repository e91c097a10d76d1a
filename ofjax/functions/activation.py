"""Activation functions, which are both `flow.*` and `nn.functional.*`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ofjax.core.dispatch import dispatch
from ofjax.core.dtype import DType
from ofjax.core.mutation import overwrite_if
from ofjax.core.size import axis_of
from ofjax.core.tensor_base import require_tensors
from ofjax.functions.conversion import to
from ofjax_ops import activation as ops

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`max(input, 0)`.

    >>> flow.relu(flow.tensor([-1.0, 2.0])).tolist()
    [0.0, 2.0]
    """
    return overwrite_if(inplace, input, dispatch(ops.relu, input))


def relu_(input: Tensor) -> Tensor:
    """`relu`, in place."""
    return relu(input, inplace=True)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """Limit each element to `[min_val, max_val]`, with a slope of 0 at the edges."""
    if min_val > max_val:
        raise ValueError(f"hardtanh needs min_val <= max_val, but got {min_val} and {max_val}")
    return overwrite_if(inplace, input, dispatch(ops.hardtanh, input, min_val, max_val))


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """`min(max(input, 0), 6)`.

    >>> F.relu6(flow.tensor([-1.0, 3.0, 9.0])).tolist()
    [0.0, 3.0, 6.0]
    """
    return hardtanh(input, 0, 6, inplace)


def leaky_relu(
    input: Tensor,
    alpha: float = 0.01,
    inplace: bool = False,
    *,
    negative_slope: float | None = None,
) -> Tensor:
    """`input` above zero, and `alpha * input` elsewhere. PyTorch calls that `negative_slope`."""
    slope = alpha if negative_slope is None else negative_slope
    return overwrite_if(inplace, input, dispatch(ops.leaky_relu, input, slope))


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """A leaky ReLU whose slope is a tensor: one for all channels, or one for each."""
    require_tensors(input, weight)
    channels = input._shape[1] if input.ndim > 1 else 1
    if weight.numel() not in (1, channels):
        raise RuntimeError(
            f"prelu: input {input._shape} has {channels} channels, but there are "
            f"{weight.numel()} slopes"
        )
    shape = (-1, *(1,) * (input.ndim - 2)) if input.ndim else ()
    return dispatch(ops.leaky_relu, input, weight.reshape(shape))


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`input` above zero, and `alpha * (exp(input) - 1)` elsewhere."""
    return overwrite_if(inplace, input, dispatch(ops.elu, input, alpha))


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """`input` times the normal distribution function at it: exact, or by the "tanh" formula."""
    if approximate not in ("none", "tanh"):
        raise RuntimeError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}")
    return dispatch(ops.gelu, input, approximate=approximate == "tanh")


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * sigmoid(input)`."""
    return overwrite_if(inplace, input, dispatch(ops.silu, input))


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * tanh(softplus(input))`."""
    return overwrite_if(inplace, input, dispatch(ops.mish, input))


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """`relu6(input + 3) / 6`."""
    return overwrite_if(inplace, input, dispatch(ops.hardsigmoid, input))


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * hardsigmoid(input)`."""
    return overwrite_if(inplace, input, dispatch(ops.hardswish, input))


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * input)) / beta`, and `input` itself where `beta * input > threshold`."""
    return dispatch(ops.softplus, input, beta, threshold)


def logsigmoid(input: Tensor) -> Tensor:
    """`log(sigmoid(input))`, without underflow."""
    return dispatch(ops.logsigmoid, input)


def _class_axis(dim: int | None, ndim: int) -> int:
    return int(ndim not in (0, 1, 3)) if dim is None else axis_of(dim, ndim)


def softmax(input: Tensor, dim: int | None = None, dtype: DType | None = None) -> Tensor:
    """Exponentials that sum to one along `dim`: by default 0 for 1 or 3 dimensions, or else 1.

    >>> flow.softmax(flow.zeros(1, 4), dim=-1).tolist()
    [[0.25, 0.25, 0.25, 0.25]]
    """
    return dispatch(ops.softmax, to(input, dtype=dtype), axis=_class_axis(dim, input.ndim))


def log_softmax(input: Tensor, dim: int | None = None, dtype: DType | None = None) -> Tensor:
    """The logarithm of `softmax`, without underflow."""
    return dispatch(ops.log_softmax, to(input, dtype=dtype), axis=_class_axis(dim, input.ndim))
