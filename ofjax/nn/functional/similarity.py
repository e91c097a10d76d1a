"""How near vectors are to each other, and the losses that ask for a margin between them."""

from ofjax._tensor import Tensor
from ofjax.core.dispatch.dispatcher import dispatch
from ofjax.core.size import axes_of, broadcast
from ofjax.core.tensor.base import require_tensors
from ofjax.functions.metrics import require_row_labels
from ofjax.nn.functional.loss import require_broadcastable, require_reduction
from ofjax_ops import similarity as ops


def cosine_similarity(x: Tensor, y: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between the vectors along `dim`, after broadcasting.

    The product of the two norms counts as no less than `eps`.

    >>> F.cosine_similarity(flow.tensor([[2.0, 0.0], [0.0, 3.0]]), flow.tensor([1.0, 0.0])).tolist()
    [1.0, 0.0]
    """
    return cosine(x, y, dim, eps, floors_each=False)


def cosine(x: Tensor, y: Tensor, dim: int, eps: float, *, floors_each: bool) -> Tensor:
    """`cosine_similarity`, in which `eps` may bound each norm in the place of their product."""
    axes = axes_of(dim, len(require_broadcastable(x, y)))
    return dispatch(ops.cosine_similarity, x, y, eps, axes=axes, floors_each=floors_each)


def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The p-norm of `x1 - x2 + eps` along the last dimension.

    >>> F.pairwise_distance(flow.tensor([[3.0, 4.0]]), flow.zeros(1, 2), eps=0).tolist()
    [5.0]
    """
    require_broadcastable(x1, x2)
    return dispatch(ops.pairwise_distance, x1, x2, eps, p=float(p), keepdim=bool(keepdim))


def _require_one_rank(name: str, *tensors: Tensor) -> None:
    """Broadcasting a column against a row would pair each sample with every other."""
    require_broadcastable(*tensors)
    if len({tensor.ndim for tensor in tensors}) > 1:
        shapes = " and ".join(str(tensor._shape) for tensor in tensors)
        raise RuntimeError(f"{name} needs tensors of equally many dimensions, but got {shapes}")


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, margin + d(anchor, positive) - d(anchor, negative))`, by `pairwise_distance`.

    With `swap`, the negative's distance is from whichever of the other two is nearer.
    """
    _require_one_rank("triplet_margin_loss", anchor, positive, negative)
    operands, reduction = (anchor, positive, negative, margin, eps), require_reduction(reduction)
    return dispatch(
        ops.triplet_margin_loss, *operands, p=float(p), swap=bool(swap), reduction=reduction
    )


def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, reduction: str = "mean"
) -> Tensor:
    """`max(0, margin - target * (input1 - input2))`: 1 asks for the first to be larger, -1 smaller.

    >>> F.margin_ranking_loss(flow.ones(2), flow.zeros(2), flow.tensor([1, -1]), 0, "none").tolist()
    [0.0, 1.0]
    """
    require_broadcastable(input1, input2, target)
    operands = input1, input2, target, margin
    return dispatch(ops.margin_ranking_loss, *operands, reduction=require_reduction(reduction))


def hinge_embedding_loss(
    input: Tensor, target: Tensor, margin: float = 1.0, reduction: str = "mean"
) -> Tensor:
    """The distance `input` where the target is 1, and `max(0, margin - input)` where it is -1."""
    require_broadcastable(input, target)
    operands = input, target, margin
    return dispatch(ops.hinge_embedding_loss, *operands, reduction=require_reduction(reduction))


def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, reduction: str = "mean"
) -> Tensor:
    """For pairs of rows: `1 - cos` where the target is 1, `max(0, cos - margin)` where it is -1."""
    require_tensors(target)
    _require_one_rank("cosine_embedding_loss", input1, input2)
    if target.ndim > 1 or input1.ndim != target.ndim + 1:
        raise RuntimeError(
            "cosine_embedding_loss needs two matrices and a vector of targets, or two vectors and "
            f"one target, but got {input1._shape}, {input2._shape} and {target._shape}"
        )
    broadcast(input1._shape[:-1], input2._shape[:-1], target._shape)
    operands = input1, input2, target, margin
    return dispatch(ops.cosine_embedding_loss, *operands, reduction=require_reduction(reduction))


def soft_margin_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """The logistic loss `log(1 + exp(-target * input))`, for targets of 1 and -1."""
    _require_one_rank("soft_margin_loss", input, target)
    return dispatch(ops.soft_margin_loss, input, target, reduction=require_reduction(reduction))


def combined_margin_loss(x: Tensor, label: Tensor, m1: float, m2: float, m3: float) -> Tensor:
    """Cosines `(batch, classes)`, with each label's turned into `cos(m1 * angle + m2) - m3`.

    A row whose label names no class stays as it is, so `x` may hold only some of the classes.
    """
    require_row_labels("combined_margin_loss", label, x)
    return dispatch(ops.combined_margin, x, label, m1, m2, m3)
