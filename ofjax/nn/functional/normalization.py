"""Normalisation."""

from collections.abc import Sequence

from ofjax._tensor import Tensor
from ofjax.core.dispatch import dispatch, dispatch_many, value_of
from ofjax.core.mutation import write
from ofjax.core.size import Dims, integers
from ofjax.core.tensor_base import require_tensors
from ofjax_ops import normalization as ops


def _require_shape(
    name: str, input: Tensor, shape: tuple[int, ...], **tensors: Tensor | None
) -> None:
    require_tensors(optional=tensors.values())
    if not input.is_floating_point():
        raise RuntimeError(f"{name} needs a floating-point input, not {input.dtype}")
    for role, tensor in tensors.items():
        if tensor is not None and tensor._shape != shape:
            raise RuntimeError(
                f"{name}: input {input._shape} needs a {role} of shape {shape}, not {tensor._shape}"
            )


def _channels(name: str, input: Tensor, **tensors: Tensor | None) -> int:
    require_tensors(input)
    if input.ndim < 2:
        raise RuntimeError(f"{name} needs (batch, channels, ...), but the shape is {input._shape}")
    _require_shape(name, input, input._shape[1:2], **tensors)
    return input._shape[1]


def _trailing_rank(
    name: str, input: Tensor, normalized_shape: int | Sequence[int], **tensors: Tensor | None
) -> int:
    require_tensors(input)
    shape = integers((normalized_shape,))
    if not shape or input._shape[-len(shape) :] != shape:
        raise RuntimeError(f"{name}: input {input._shape} does not end in normalized_shape {shape}")
    _require_shape(name, input, shape, **tensors)
    return len(shape)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each channel of `(batch, channels, ...)`, then scale and shift it.

    Training uses the batch's statistics, and moves the running ones towards them by `momentum`.

    >>> F.batch_norm(flow.tensor([[1.0], [3.0]]), None, None, training=True, eps=0).tolist()
    [[-1.0], [1.0]]
    """
    statistics = running_mean, running_var
    _channels(
        "batch_norm",
        input,
        running_mean=running_mean,
        running_var=running_var,
        weight=weight,
        bias=bias,
    )
    if (running_mean is None) != (running_var is None) or (running_mean is None and not training):
        raise ValueError("batch_norm needs both running statistics; only training may have neither")
    if not training:
        return dispatch(ops.batch_norm_inference, input, *statistics, weight, bias, eps).cast(
            input.dtype
        )
    result, *updated = dispatch_many(
        ops.batch_norm_training, input, *statistics, weight, bias, momentum, eps
    )
    for statistic, new in zip(statistics, updated):
        if statistic is not None and input.numel():
            write(statistic, value_of(new.detach().cast(statistic.dtype)))
    return result.cast(input.dtype)


def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise over the last dimensions, which are `normalized_shape`, then scale and shift.

    >>> F.layer_norm(flow.tensor([[1.0, 3.0]]), (2,), eps=0).tolist()
    [[-1.0, 1.0]]
    """
    rank = _trailing_rank("layer_norm", input, normalized_shape, weight=weight, bias=bias)
    return dispatch(ops.layer_norm, input, weight, bias, eps, rank=rank).cast(input.dtype)


def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Divide by the root mean square over the last dimensions, `normalized_shape`, then scale.

    >>> F.rms_norm(flow.tensor([[2.0, -2.0]]), (2,), eps=0).tolist()
    [[1.0, -1.0]]
    """
    rank = _trailing_rank("rms_norm", input, normalized_shape, weight=weight)
    return dispatch(ops.rms_norm, input, weight, eps, rank=rank).cast(input.dtype)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    num_channels: int | None = None,
) -> Tensor:
    """Standardise each sample over each group of channels, then scale and shift each channel.

    >>> F.group_norm(flow.tensor([[1.0, 3.0, 0.0, 8.0]]), 2, eps=0).tolist()
    [[-1.0, 1.0, -1.0, 1.0]]
    """
    channels = _channels("group_norm", input, weight=weight, bias=bias)
    if num_groups < 1 or channels % num_groups or num_channels not in (None, channels):
        raise RuntimeError(
            f"group_norm: input {input._shape} does not have {num_channels or 'its'} channels in "
            f"{num_groups} equal groups"
        )
    return dispatch(ops.group_norm, input, weight, bias, eps, groups=num_groups).cast(input.dtype)


def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """Divide by the p-norm along `dim`, or by `eps` where that is larger."""
    require_tensors(input)
    return input / input.norm(p, dim, keepdim=True).clamp_min(eps)
