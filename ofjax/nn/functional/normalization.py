"""Normalisation."""

import math
from collections.abc import Sequence

from ofjax._tensor import Tensor
from ofjax.core.dispatch.dispatcher import dispatch, dispatch_many, value_of
from ofjax.core.dtype import float64
from ofjax.core.size import Dims, integers
from ofjax.core.tensor.base import require_tensors
from ofjax.core.tensor.mutation import write
from ofjax.functions.norms import vector_norm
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
    if len(shape := input._shape) < 2:
        raise RuntimeError(f"{name} needs (batch, channels, ...), but the shape is {shape}")
    _require_shape(name, input, shape[1:2], **tensors)
    return shape[1]


def _trailing_rank(
    name: str, input: Tensor, normalized_shape: int | Sequence[int], **tensors: Tensor | None
) -> int:
    require_tensors(input)
    shape = integers((normalized_shape,))
    if not shape or input._shape[-len(shape) :] != shape:
        raise RuntimeError(f"{name}: input {input._shape} does not end in normalized_shape {shape}")
    _require_shape(name, input, shape, **tensors)
    return len(shape)


def _require_statistics(
    name: str, input: Tensor, mean: Tensor | None, variance: Tensor | None, is_optional: bool
) -> None:
    _channels(name, input, running_mean=mean, running_var=variance)
    if (mean is None) != (variance is None) or (mean is None and not is_optional):
        raise ValueError(f"{name} needs both running statistics; only training may have neither")


def _update(statistics: Sequence[Tensor | None], updated: Sequence[Tensor]) -> None:
    for statistic, new in zip(statistics, updated):
        if statistic is not None:
            is_alike = new._spec is statistic._spec
            write(statistic, value_of(new if is_alike else new.detach().cast(statistic.dtype)))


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
    _channels("batch_norm", input, weight=weight, bias=bias)
    _require_statistics("batch_norm", input, *statistics, is_optional=training)
    if not training:
        return dispatch(ops.batch_norm_inference, input, *statistics, weight, bias, eps).cast(
            input.dtype
        )
    result, *updated = dispatch_many(
        ops.batch_norm_training, input, *statistics, weight, bias, momentum, eps
    )
    if input.numel():
        _update(statistics, updated)
    return result.cast(input.dtype)


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each channel of each sample of `(batch, channels, ...)`, then scale and shift it.

    Running statistics move towards the samples' by `momentum`, or stand in for them without
    `use_input_stats`.

    >>> F.instance_norm(flow.tensor([[[1.0, 3.0], [8.0, 0.0]]]), eps=0).tolist()
    [[[-1.0, 1.0], [1.0, -1.0]]]
    """
    statistics = running_mean, running_var
    channels = _channels("instance_norm", input, weight=weight, bias=bias)
    _require_statistics("instance_norm", input, *statistics, is_optional=use_input_stats)
    if not use_input_stats:
        return batch_norm(input, *statistics, weight, bias, eps=eps)
    if running_mean is not None and input.numel():
        updated = dispatch_many(ops.instance_statistics, input.detach(), *statistics, momentum)
        _update(statistics, updated)
    return group_norm(input, max(channels, 1), weight, bias, eps)


def tracked_instance_norm(
    input: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> Tensor:
    """`instance_norm` by the running statistics, or by each sample's own until they are updated.

    OneFlow saves these statistics and never updates them. No framework counts an InstanceNorm's
    batches, so only the values can tell; the op looks at them, so that a Graph sees a later load.
    """
    statistics = running_mean, running_var
    _channels("instance_norm", input, weight=weight, bias=bias)
    _require_statistics("instance_norm", input, *statistics, is_optional=False)
    result = dispatch(ops.instance_norm_inference, input, *statistics, weight, bias, eps)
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
    return dispatch(ops.layer_norm, input, weight, bias, float(eps), rank=rank).cast(input.dtype)


def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = 1e-5,
) -> Tensor:
    """Divide by the root mean square over the last dimensions, `normalized_shape`, then scale.

    An `eps` of None is the machine epsilon of float32, or for float64 its own.

    >>> F.rms_norm(flow.tensor([[2.0, -2.0]]), (2,), eps=0).tolist()
    [[1.0, -1.0]]
    """
    rank = _trailing_rank("rms_norm", input, normalized_shape, weight=weight)
    if eps is None:
        eps = 2.0**-52 if input.dtype is float64 else 2.0**-23
    return dispatch(ops.rms_norm, input, weight, float(eps), rank=rank).cast(input.dtype)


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


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """Divide by `(k + alpha * mean(input ** 2)) ** beta`, over `size` neighbouring channels."""
    _channels("local_response_norm", input)
    if size < 1:
        raise RuntimeError(f"local_response_norm needs a size of at least 1, not {size}")
    return dispatch(ops.local_response_norm, input, alpha, beta, k, size=size)


def normalize(
    input: Tensor,
    p: float = 2.0,
    dim: Dims = 1,
    eps: float = 1e-12,
    use_l2_norm_kernel: bool = True,
) -> Tensor:
    """Divide by the p-norm along `dim`, or by `eps` where that is larger.

    For `p=2`, `eps` bounds the square of the norm, unless `use_l2_norm_kernel` is off.
    """
    require_tensors(input)
    least = math.sqrt(eps) if p == 2 and use_l2_norm_kernel else eps
    return input / vector_norm(input, p, dim, keepdim=True).clamp_min(least)
