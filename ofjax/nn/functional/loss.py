"""Losses. `reduction` is "mean", "sum", or "none" for one loss per element."""

from ofjax._tensor import Tensor
from ofjax.core.dispatch.checks import checked_indices, provided
from ofjax.core.dispatch.dispatcher import dispatch
from ofjax.core.size import Shape, broadcast, expands_to
from ofjax.core.tensor.base import require_tensors
from ofjax.engine.value import Value
from ofjax.functions.gathering import require_integers
from ofjax.functions.keywords import keywords
from ofjax_ops import loss as ops


def require_reduction(reduction: str) -> str:
    """Refuse an unknown reduction."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    return reduction


def chosen_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """`reduction`, unless one of the two older arguments is given. Those default to true."""
    if size_average is None and reduce is None:
        return reduction
    if reduce is not None and not reduce:
        return "none"
    return "mean" if size_average is None or size_average else "sum"


def require_broadcastable(*tensors: Tensor) -> Shape:
    """Refuse anything but tensors that broadcast, and return their common shape."""
    require_tensors(*tensors)
    return broadcast(*[tensor._shape for tensor in tensors])


def _class_axis(name: str, input: Tensor, weight: Tensor | None) -> int:
    require_tensors(input, optional=[weight])
    if input.ndim == 0 or not input.is_floating_point():
        raise RuntimeError(
            f"{name} needs floating-point scores of shape (batch, classes, ...), but got "
            f"{input.dtype} of shape {input._shape}"
        )
    axis = min(input.ndim - 1, 1)
    if weight is not None and weight._shape != (input._shape[axis],):
        raise RuntimeError(
            f"{name}: input {input._shape} needs a weight for each of its {input._shape[axis]} "
            f"classes, but the weight has shape {weight._shape}"
        )
    return axis


def _labels(name: str, labels: Tensor, classes: int, ignored: int | None) -> Value:
    require_integers(f"{name}'s labels", labels)
    message = f"{name}: label {{}} is out of range for {classes} classes"
    return checked_indices(labels, 0, classes, message, exempt=ignored)


def _class_loss(
    name: str,
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    smoothing: float = 0.0,
) -> Tensor:
    require_tensors(target)
    axis, scores = _class_axis(name, input, weight), input._shape
    classes, shape = scores[axis], scores[:axis] + scores[axis + 1 :]
    if target._shape == (*shape, 1) and input.ndim == 2:  # OneFlow takes a column of labels too.
        input, shape = input.unsqueeze(2), target._shape
    if target._shape != shape:
        raise RuntimeError(
            f"{name}: input {input._shape} needs labels of shape {shape}, but got {target._shape}"
        )
    return dispatch(
        ops.class_loss,
        input,
        _labels(name, target, classes, ignore_index),
        weight,
        ignore_index,
        smoothing or None,
        axis=axis,
        from_logits=name == "cross_entropy",
        reduction=require_reduction(reduction),
    )


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross-entropy of logits `(batch, classes, ...)` with labels `(batch, ...)`.

    A floating-point target of the logits' shape holds probabilities instead. With labels, the mean
    is weighted by `weight`, one for each class, and leaves out the label `ignore_index`.

    >>> F.cross_entropy(flow.zeros(3, 2), flow.tensor([0, 1, 1]))
    tensor(0.6931, dtype=oneflow.float32)
    """
    require_tensors(input, target)
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(f"label_smoothing must be between 0 and 1, but got {label_smoothing}")
    if target._shape != input._shape or not target.is_floating_point():
        return _class_loss(
            "cross_entropy", input, target, weight, ignore_index, reduction, label_smoothing
        )
    if ignore_index >= 0:
        raise RuntimeError(f"ignore_index={ignore_index} needs labels, and not probabilities")
    axis, reduction = _class_axis("cross_entropy", input, weight), require_reduction(reduction)
    operands = input, target, weight, label_smoothing
    return dispatch(ops.soft_cross_entropy, *operands, axis=axis, reduction=reduction)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """`cross_entropy` with labels, for an input that holds log-probabilities."""
    return _class_loss("nll_loss", input, target, weight, ignore_index, reduction)


def sparse_softmax_cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:
    """One cross-entropy for each label, with the classes along the last dimension of the logits.

    >>> F.sparse_softmax_cross_entropy(flow.tensor([0, 1]), flow.zeros(2, 2))
    tensor([0.6931, 0.6931], dtype=oneflow.float32)
    """
    name = "sparse_softmax_cross_entropy"
    require_tensors(labels, logits)
    if logits.ndim == 0 or labels._shape != logits._shape[:-1]:
        raise RuntimeError(
            f"{name}: logits {logits._shape} need labels of shape {logits._shape[:-1]}, "
            f"but got {labels._shape}"
        )
    operands = logits, _labels(name, labels, logits._shape[-1], None), None, -1, None
    return dispatch(ops.class_loss, *operands, axis=labels.ndim, from_logits=True, reduction="none")


def mse_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """The squared difference."""
    require_broadcastable(input, target)
    return dispatch(ops.mse_loss, input, target, reduction=require_reduction(reduction))


def l1_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """The absolute difference."""
    require_broadcastable(input, target)
    return dispatch(ops.l1_loss, input, target, reduction=require_reduction(reduction))


@keywords(logits="input", label="target")
def smooth_l1_loss(
    input: Tensor, target: Tensor, beta: float = 1.0, reduction: str = "mean"
) -> Tensor:
    """Half the squared difference over `beta` within `beta` of the target, and linear beyond."""
    require_broadcastable(input, target)
    if beta < 0:
        raise RuntimeError(f"smooth_l1_loss needs beta >= 0, but got {beta}")
    return dispatch(ops.smooth_l1_loss, input, target, beta, reduction=require_reduction(reduction))


def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """Half the squared difference within `delta` of the target, and linear beyond.

    >>> F.huber_loss(flow.tensor([1.0, 5.0]), flow.zeros(2), "none", delta=2.0).tolist()
    [0.5, 8.0]
    """
    require_broadcastable(input, target)
    _require_weights(input, weight)
    if not delta > 0:
        raise RuntimeError(f"huber_loss needs delta > 0, but got {delta}")
    operands = input, target, delta, weight
    return dispatch(ops.huber_loss, *operands, reduction=require_reduction(reduction))


def require_kl_reduction(reduction: str) -> str:
    """`require_reduction`, but "batchmean" passes too."""
    return reduction if reduction == "batchmean" else require_reduction(reduction)


def kl_div(
    input: Tensor, target: Tensor, log_target: bool = False, reduction: str = "mean"
) -> Tensor:
    """The terms `p * (log(p) - input)` of the Kullback-Leibler divergence, and 0 where `p <= 0`.

    The input holds log-probabilities, and the target `p`, or with `log_target` its logarithm. The
    reduction "batchmean" divides the sum by the batch size, and so gives the divergence itself.

    >>> F.kl_div(flow.tensor([[-1.0, -2.0]]), flow.tensor([[1.0, 0.0]]), reduction="batchmean")
    tensor(1., dtype=oneflow.float32)
    """
    return divergence(input, target, log_target, reduction, masks=True)


def divergence(
    input: Tensor, target: Tensor, log_target: bool, reduction: str, *, masks: bool
) -> Tensor:
    """`kl_div`. Without `masks`, a negative target gives NaN, as does `0 * inf`."""
    require_broadcastable(input, target)
    reduction, is_log = require_kl_reduction(reduction), bool(log_target)
    return dispatch(ops.kl_div, input, target, log_target=is_log, reduction=reduction, masks=masks)


def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    *,
    eps: float = 1e-8,
    reduction: str = "mean",
) -> Tensor:
    """The negative log-likelihood of the counts `target`, given Poisson rates or their logarithms.

    `full` adds an estimate of the term `log(target!)`. `eps` is added to a rate before its `log`.
    """
    require_broadcastable(input, target)
    return dispatch(
        ops.poisson_nll_loss,
        input,
        target,
        eps,
        log_input=bool(log_input),
        full=bool(full),
        reduction=require_reduction(reduction),
    )


def _require_binary_shapes(input: Tensor, target: Tensor, *weights: Tensor | None) -> None:
    require_tensors(input, target)
    if target._shape != input._shape:
        raise ValueError(f"the target's shape {target._shape} must be the input's, {input._shape}")
    _require_weights(input, *weights)


def _require_weights(input: Tensor, *weights: Tensor | None) -> None:
    require_tensors(optional=weights)
    for weight in weights:
        if weight is not None and not expands_to(weight._shape, input._shape):
            raise RuntimeError(
                f"a weight of shape {weight._shape} does not fit input {input._shape}"
            )


def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, reduction: str = "mean"
) -> Tensor:
    """The cross-entropy of probabilities with targets in [0, 1]. Logarithms stop at -100."""
    _require_binary_shapes(input, target, weight)
    problem = RuntimeError(
        "binary_cross_entropy needs inputs between 0 and 1. For logits, use "
        "binary_cross_entropy_with_logits."
    )
    operands = provided((input >= 0) & (input <= 1), input, problem), target, weight
    return dispatch(ops.binary_cross_entropy, *operands, reduction=require_reduction(reduction))


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    pos_weight: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(input)`, with positives weighted by `pos_weight`."""
    _require_binary_shapes(input, target, weight, pos_weight)
    operands = input, target, weight, pos_weight
    return dispatch(
        ops.binary_cross_entropy_with_logits, *operands, reduction=require_reduction(reduction)
    )


def multilabel_soft_margin_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, reduction: str = "mean"
) -> Tensor:
    """For each sample, the mean `binary_cross_entropy_with_logits` over the last dimension."""
    losses = binary_cross_entropy_with_logits(input, target, weight, reduction="none").mean(-1)
    if require_reduction(reduction) == "none":
        return losses
    return losses.sum() if reduction == "sum" else losses.mean()
