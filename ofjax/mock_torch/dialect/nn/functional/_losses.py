"""Losses with PyTorch's arguments: `size_average` and `reduce` stand among the positional ones."""

from collections.abc import Callable

from ofjax._tensor import Tensor
from ofjax.nn import functional as F
from ofjax.nn.functional.loss import chosen_reduction, divergence, require_reduction


def _weighted(
    loss: Callable[..., Tensor],
    input: Tensor,
    target: Tensor,
    reduction: str,
    weight: Tensor | None,
) -> Tensor:
    if weight is None:
        return loss(input, target, reduction)
    if weight.shape != input.shape:
        raise ValueError(f"the weight's shape {weight._shape} must be the input's, {input._shape}")
    losses = loss(input, target, "none") * weight
    if require_reduction(reduction) == "none":
        return losses
    return losses.sum() / weight.sum() if reduction == "mean" else losses.sum()


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared difference, perhaps with a weight for each element."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    return _weighted(F.mse_loss, input, target, reduction, weight)


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute difference, perhaps with a weight for each element."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    return _weighted(F.l1_loss, input, target, reduction, weight)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """Quadratic within `beta` of the target, and linear beyond."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    return F.smooth_l1_loss(input, target, beta, reduction)


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """The terms of the Kullback-Leibler divergence. A negative target gives NaN."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    return divergence(input, target, log_target, reduction, masks=False)


def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The negative log-likelihood of counts."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    return F.poisson_nll_loss(input, target, log_input, full, eps=eps, reduction=reduction)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The negative log-likelihood of labels, given log-probabilities."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    return F.nll_loss(input, target, weight, ignore_index, reduction)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross-entropy of logits with labels or probabilities."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    return F.cross_entropy(input, target, weight, ignore_index, reduction, label_smoothing)


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The binary cross-entropy of probabilities."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    return F.binary_cross_entropy(input, target, weight, reduction)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """The binary cross-entropy of logits, with positives weighted by `pos_weight`."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    return F.binary_cross_entropy_with_logits(input, target, weight, pos_weight, reduction)


def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The binary cross-entropy of logits, averaged over each sample's classes."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    return F.multilabel_soft_margin_loss(input, target, weight, reduction)


def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The logistic loss, for targets of 1 and -1."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    return F.soft_margin_loss(input, target, reduction)


def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Shrinks distances whose target is 1, and keeps them above `margin` where it is -1."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    return F.hinge_embedding_loss(input, target, margin, reduction)


def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, margin - target * (input1 - input2))`."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    return F.margin_ranking_loss(input1, input2, target, margin, reduction)


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Aligns pairs whose target is 1, and keeps the cosine below `margin` where it is -1."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    return F.cosine_embedding_loss(input1, input2, target, margin, reduction)


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Asks for the negative to be `margin` further from the anchor than the positive."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    return F.triplet_margin_loss(anchor, positive, negative, margin, p, eps, swap, reduction)
