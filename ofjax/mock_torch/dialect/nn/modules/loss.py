"""Loss layers with PyTorch's arguments, among which stand `size_average` and `reduce`."""

from ofjax import nn
from ofjax._tensor import Tensor
from ofjax.mock_torch.dialect.nn import functional
from ofjax.nn.functional.loss import chosen_reduction


class _Loss(nn.Module):
    """A base for users' losses, whose reduction may be any."""

    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__()
        self.reduction = chosen_reduction(size_average, reduce, reduction)


class _WeightedLoss(_Loss):
    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.register_buffer("weight", weight)


class MSELoss(nn.MSELoss):
    """The squared difference."""

    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__(chosen_reduction(size_average, reduce, reduction))


class L1Loss(nn.L1Loss):
    """The absolute difference."""

    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__(chosen_reduction(size_average, reduce, reduction))


class SmoothL1Loss(nn.SmoothL1Loss):
    """Quadratic within `beta` of the target, and linear beyond."""

    def __init__(
        self,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        beta: float = 1.0,
    ) -> None:
        super().__init__(chosen_reduction(size_average, reduce, reduction), beta)


class KLDivLoss(nn.KLDivLoss):
    """The Kullback-Leibler divergence. A negative target gives NaN."""

    def __init__(
        self,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        log_target: bool = False,
    ) -> None:
        super().__init__(chosen_reduction(size_average, reduce, reduction), log_target)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return functional.kl_div(input, target, None, None, self.reduction, self.log_target)


class PoissonNLLLoss(nn.PoissonNLLLoss):
    """The negative log-likelihood of counts."""

    def __init__(
        self,
        log_input: bool = True,
        full: bool = False,
        size_average: bool | None = None,
        eps: float = 1e-8,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(
            log_input, full, eps=eps, reduction=chosen_reduction(size_average, reduce, reduction)
        )


class NLLLoss(nn.NLLLoss):
    """The negative log-likelihood of labels, given log-probabilities."""

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(weight, ignore_index, chosen_reduction(size_average, reduce, reduction))


class CrossEntropyLoss(nn.CrossEntropyLoss):
    """The cross-entropy of logits with labels or probabilities."""

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            weight, ignore_index, chosen_reduction(size_average, reduce, reduction), label_smoothing
        )


class BCELoss(nn.BCELoss):
    """The binary cross-entropy of probabilities."""

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(weight, chosen_reduction(size_average, reduce, reduction))


class BCEWithLogitsLoss(nn.BCEWithLogitsLoss):
    """The binary cross-entropy of logits. Its `pos_weight` is part of the state dict."""

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        pos_weight: Tensor | None = None,
    ) -> None:
        super().__init__(weight, chosen_reduction(size_average, reduce, reduction))
        self.register_buffer("pos_weight", pos_weight)


class MultiLabelSoftMarginLoss(nn.MultiLabelSoftMarginLoss):
    """The binary cross-entropy of logits, averaged over each sample's classes."""

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(weight, chosen_reduction(size_average, reduce, reduction))


class SoftMarginLoss(nn.SoftMarginLoss):
    """The logistic loss, for targets of 1 and -1."""

    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__(chosen_reduction(size_average, reduce, reduction))


class HingeEmbeddingLoss(nn.HingeEmbeddingLoss):
    """Shrinks distances whose target is 1, and keeps them above `margin` where it is -1."""

    def __init__(
        self,
        margin: float = 1.0,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(margin, chosen_reduction(size_average, reduce, reduction))


class MarginRankingLoss(nn.MarginRankingLoss):
    """`max(0, margin - target * (input1 - input2))`."""

    def __init__(
        self,
        margin: float = 0.0,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(margin, chosen_reduction(size_average, reduce, reduction))


class CosineEmbeddingLoss(nn.CosineEmbeddingLoss):
    """Aligns pairs whose target is 1, and keeps the cosine below `margin` where it is -1."""

    def __init__(
        self,
        margin: float = 0.0,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(margin, chosen_reduction(size_average, reduce, reduction))
