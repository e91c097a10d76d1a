"""Ops whose native signature is not the public one, or that have no public name."""

from collections.abc import Sequence

from ofjax._tensor import Tensor
from ofjax.core.autodiff.backward import clone
from ofjax.core.autodiff.row_gradients import is_trained_sparsely, with_sparse_gradient
from ofjax.core.dispatch.checks import checked_indices
from ofjax.core.dispatch.dispatcher import dispatch, run, value_of
from ofjax.core.size import axis_of
from ofjax.core.tensor.base import require_tensors
from ofjax.core.tensor.mutation import overwrite_if
from ofjax.functions.gathering import require_integers
from ofjax.functions.pointwise import div
from ofjax.functions.sorting import argsort
from ofjax.nn import functional as F
from ofjax_ops import indexing, loss, pointwise


def identity(input: Tensor) -> Tensor:
    """A copy that passes gradients on."""
    return clone(input)


def amp_white_identity(input: Tensor) -> Tensor:
    """A copy, which under autocast is in half precision."""
    return dispatch(pointwise.in_half_precision, input)


def amp_black_identity(input: Tensor) -> Tensor:
    """A copy, which under autocast is in float32."""
    return dispatch(pointwise.in_full_precision, input)


def gather(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """The slices along `axis` that `indices` lists. Its dimensions take the place of that one.

    >>> flow._C.gather(flow.eye(3), flow.tensor([[2, 0]]), axis=0).tolist()
    [[[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]]
    """
    require_tensors(x)
    require_integers("gather's indices", indices)
    if x.ndim == 0:
        raise IndexError("gather needs a dimension to index, but the tensor is a scalar")
    axis = axis_of(axis, x.ndim)
    size = x._shape[axis]
    message = f"gather: index {{}} is out of bounds for axis {axis} with size {size}"
    ids = checked_indices(indices, 0, size, message)
    if axis == 0 and is_trained_sparsely(x):
        return with_sparse_gradient(run(indexing.index, value_of(x), ids, axes=(0,))[0], x, ids)
    return dispatch(indexing.index, x, ids, axes=(axis,))


def fast_gelu(x: Tensor) -> Tensor:
    """`gelu` by the tanh formula."""
    return F.gelu(x, "tanh")


def bias_add(x: Tensor, b: Tensor, axis: int = 1) -> Tensor:
    """Add the vector `b` along one dimension of `x`."""
    require_tensors(x, b)
    axis = axis_of(axis, x.ndim)
    if b.ndim != 1 or b._shape != x._shape[axis : axis + 1]:
        raise RuntimeError(f"a bias of shape {b._shape} does not fit axis {axis} of {x._shape}")
    return x + b.reshape(len(b), *(1,) * (x.ndim - axis - 1))


def _shape_from(x: Tensor, axis: int) -> tuple[int, ...]:
    require_tensors(x)
    return x._shape[axis_of(axis, x.ndim) :]


def layer_norm(x: Tensor, begin_norm_axis: int, begin_params_axis: int, epsilon: float) -> Tensor:
    """Standardise over the dimensions from `begin_norm_axis`. There are no parameters to place."""
    return F.layer_norm(x, _shape_from(x, begin_norm_axis), eps=epsilon)


def layer_norm_affine(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    begin_norm_axis: int,
    begin_params_axis: int,
    epsilon: float,
) -> Tensor:
    """`layer_norm(x) * gamma + beta`, which span the dimensions from `begin_params_axis`."""
    require_tensors(gamma, beta)
    normalized, spanned = _shape_from(x, begin_norm_axis), _shape_from(x, begin_params_axis)
    if not gamma._shape == beta._shape == spanned:
        raise RuntimeError(
            f"layer_norm_affine: gamma {gamma._shape} and beta {beta._shape} must be {spanned}"
        )
    if spanned == normalized:
        return F.layer_norm(x, normalized, gamma, beta, epsilon)
    return (F.layer_norm(x, normalized, eps=epsilon) * gamma + beta).cast(x.dtype)


def rms_norm(
    x: Tensor,
    weight: Tensor | None = None,
    normalized_shape: int | Sequence[int] = (),
    epsilon: float = 1e-6,
) -> Tensor:
    """Divide by the root mean square over `normalized_shape`, which must be given; then scale."""
    return F.rms_norm(x, normalized_shape, weight, epsilon)


def sparse_softmax_cross_entropy(logits: Tensor, label: Tensor) -> Tensor:
    """One cross-entropy for each integer label. Unlike the public form, the logits come first."""
    return F.sparse_softmax_cross_entropy(label, logits)


def softmax_cross_entropy(logits: Tensor, label: Tensor) -> Tensor:
    """One cross-entropy for each distribution along the last dimension of `label`."""
    require_tensors(logits, label)
    if logits.ndim == 0 or label._shape != logits._shape:
        raise RuntimeError(
            f"softmax_cross_entropy needs logits (..., classes) and labels of that shape, but got "
            f"{logits._shape} and {label._shape}"
        )
    operands = logits, label, None, 0.0
    return dispatch(loss.soft_cross_entropy, *operands, axis=logits.ndim - 1, reduction="none")


def trunc_divide(input: Tensor, other: Tensor | float, *, inplace: bool = False) -> Tensor:
    """The quotient, rounded towards zero."""
    return overwrite_if(inplace, input, div(input, other, rounding_mode="trunc"))


def gelu_with_approximate(x: Tensor, approximate: str = "none") -> Tensor:
    """`gelu`."""
    return F.gelu(x, approximate)


def reshape_like(input: Tensor, like: Tensor) -> Tensor:
    """The elements in the shape of `like`."""
    require_tensors(input, like)
    return input.reshape_as(like)


def reduce_sum_like(input: Tensor, like: Tensor, axis: Sequence[int]) -> Tensor:
    """The sum over these dimensions, which may be none, in the shape of `like`."""
    require_tensors(input)
    return reshape_like(input.sum(list(axis)) if len(axis) else clone(input), like)


def slice_update(
    ref: Tensor,
    value: Tensor,
    start: Sequence[int],
    stop: Sequence[int],
    step: Sequence[int],
    inplace: bool = False,
) -> Tensor:
    """`ref` with `value` in a slice, which has a start, a stop and a step for each dimension."""
    require_tensors(ref, value)
    if not len(start) == len(stop) == len(step) == ref.ndim:
        raise RuntimeError(f"{start}, {stop} and {step} are no slice of the shape {ref._shape}")
    result = ref if inplace else clone(ref)
    result[tuple(map(slice, start, stop, step))] = value
    return result


def arg_sort(input: Tensor, direction: str) -> Tensor:
    """The int32 indices that sort the last dimension, "ASCENDING" or "DESCENDING"."""
    if direction not in ("ASCENDING", "DESCENDING"):
        raise RuntimeError(f"direction is 'ASCENDING' or 'DESCENDING', not {direction!r}")
    return argsort(input, descending=direction == "DESCENDING")


def fused_matmul_bias(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    _add_to_output: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
) -> Tensor:
    """`alpha * x @ weight.T + bias + beta * _add_to_output`."""
    require_tensors(bias, optional=[_add_to_output])
    y = F.linear(x, weight, bias) if alpha == 1 else alpha * F.linear(x, weight) + bias
    return y if _add_to_output is None else y + beta * _add_to_output
