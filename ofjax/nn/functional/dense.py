"""Linear maps, and tables of vectors."""

from typing import Any

from ofjax._tensor import Tensor
from ofjax.core.autodiff.row_gradients import is_trained_sparsely, with_sparse_gradient
from ofjax.core.dispatch.checks import checked_indices, provided
from ofjax.core.dispatch.dispatcher import dispatch, dispatch_selection, run, value_of
from ofjax.core.tensor.base import require_tensors
from ofjax.core.tensor.mutation import write
from ofjax.functions.contraction import einsum
from ofjax.functions.creation import arange, dtype_for
from ofjax.functions.gathering import require_integers
from ofjax.functions.shape import cat
from ofjax.functions.views import position_in
from ofjax_ops import bags, indexing, linalg


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`: from `(..., in)` to `(..., out)`, with a weight of `(out, in)`.

    >>> F.linear(flow.ones(5, 3), flow.ones(2, 3)).shape
    oneflow.Size([5, 2])
    """
    require_tensors(input, weight, optional=[bias])
    require_linear("linear", input, weight, bias)
    return dispatch(linalg.linear, input, weight, bias)


def require_linear(name: str, input: Tensor, weight: Tensor, bias: Tensor | None) -> None:
    """Refuse shapes that `linear` cannot take."""
    shape, weights = input._shape, weight._shape
    if len(weights) != 2 or shape[-1:] != weights[1:]:
        raise RuntimeError(
            f"{name}: input {shape} does not fit weight {weights}, which must be (out_features, "
            "in_features). Reshape the input, or build the layer with the input's last size."
        )
    if bias is not None and bias._shape not in (weights[:1], (1,), ()):
        raise RuntimeError(f"{name}: bias {bias._shape} does not fit weight {weights}")


def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]` for each `k`, with a weight of `(out, in1, in2)`.

    >>> F.bilinear(flow.ones(5, 3), flow.ones(5, 4), flow.ones(2, 3, 4)).shape
    oneflow.Size([5, 2])
    """
    require_tensors(input1, input2, weight, optional=[bias])
    first, second, weights = input1._shape, input2._shape, weight._shape
    if len(weights) != 3 or first[:-1] != second[:-1] or first[-1:] + second[-1:] != weights[1:]:
        raise RuntimeError(
            f"bilinear: inputs {first} and {second} must differ only in their last sizes, and "
            f"weight {weights} must be (out_features, in1_features, in2_features)"
        )
    if bias is not None and bias._shape != weights[:1]:
        raise RuntimeError(f"bilinear: bias {bias._shape} does not fit weight {weights}")
    result = einsum("...i,kij,...j->...k", input1, weight, input2)
    return result if bias is None else result + bias


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The row of `weight` for each id in `input`.

    The row `padding_idx` gets no gradient. With `max_norm`, the rows that are looked up are first
    shrunk, in place, to that norm. `scale_grad_by_freq` divides a row's gradient by its count.
    With `sparse`, the gradient lists the rows that were used, and an optimizer updates only those.

    >>> F.embedding(flow.tensor([1, 0]), flow.eye(2)).tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    require_tensors(input, weight)
    if weight.ndim != 2:
        raise RuntimeError(f"embedding: the weight must be a matrix, but has shape {weight._shape}")
    require_integers("embedding's ids", input)
    rows = len(weight)
    ids = checked_indices(
        input, 0, rows, f"embedding: id {{}} is out of range for {rows} embeddings"
    )
    if max_norm is not None:
        write(weight, run(indexing.limit_rows, value_of(weight), ids, max_norm, p=norm_type)[0])
    padding = None if padding_idx is None else position_in(padding_idx, rows, 0)
    options: dict[str, Any] = {"padding": padding, "scale_by_count": scale_grad_by_freq}
    if sparse or is_trained_sparsely(weight):
        found = dispatch_selection(indexing.embedding, weight.detach(), ids, **options)
        return with_sparse_gradient(value_of(found), weight, ids, **options)
    return dispatch_selection(indexing.embedding, weight, ids, **options)


def _bag_bounds(ids: Tensor, offsets: Tensor | None, has_end: bool) -> Tensor:
    """Where each bag starts among the flattened ids, and where the last one ends."""
    if ids.ndim == 2 and offsets is None:
        return arange(len(ids) + 1, device=ids._place.whole) * ids._shape[1]
    if ids.ndim != 1 or offsets is None or offsets.ndim != 1 or len(offsets) < has_end:
        raise ValueError(
            "embedding_bag needs ids of 2 dimensions alone, or ids and offsets of 1, but got "
            f"{ids._shape} and {offsets if offsets is None else offsets._shape}"
        )
    require_integers("embedding_bag's offsets", offsets)
    bounds = cat([offsets, offsets.new_full((1,), len(ids))])
    is_valid = (bounds[1:] >= bounds[:-1]).all() & (offsets[:1] == 0).all()
    problem = RuntimeError(f"embedding_bag: offsets must rise from 0 to at most {len(ids)}")
    return provided(is_valid, offsets if has_end else bounds, problem)


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The "sum", "mean" or "max" of the `embedding` of each bag of ids, without `padding_idx`.

    The bags are the rows of `input`, or the runs of it that start at `offsets`. With
    `include_last_offset`, the last offset is an end. A sum may have `per_sample_weights`.

    >>> F.embedding_bag(flow.tensor([0, 1, 1]), flow.eye(2), flow.tensor([0, 2])).tolist()
    [[0.5, 0.5], [0.0, 1.0]]
    """
    require_tensors(input, optional=[offsets, per_sample_weights])
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f"embedding_bag: mode must be 'sum', 'mean' or 'max', not {mode!r}")
    if per_sample_weights is not None and (mode, per_sample_weights._shape) != (
        "sum",
        input._shape,
    ):
        raise ValueError(
            f"embedding_bag: per_sample_weights need the mode 'sum' and the shape {input._shape}, "
            f"not {mode!r} and {per_sample_weights._shape}"
        )
    bounds, ids = _bag_bounds(input, offsets, include_last_offset), input.flatten()
    rows = embedding(ids, weight, None, max_norm, norm_type, scale_grad_by_freq, sparse)
    if per_sample_weights is not None:
        rows = rows * per_sample_weights.flatten().unsqueeze(1)
    skipped = None if padding_idx is None else ids == position_in(padding_idx, len(weight), 0)
    return dispatch(bags.reduce_bags, rows, bounds, skipped, mode=mode)


def one_hot(
    input: Tensor, num_classes: int = -1, on_value: float = 1, off_value: float = 0
) -> Tensor:
    """A new last dimension that holds `on_value` at each label, and `off_value` elsewhere.

    Without `num_classes`, the labels are read to find the largest.

    >>> F.one_hot(flow.tensor([2, 0]), 3).tolist()
    [[0, 0, 1], [1, 0, 0]]
    """
    require_integers("one_hot's labels", input)
    classes = int(input.max()) + 1 if num_classes == -1 else num_classes
    labels = checked_indices(
        input, 0, classes, f"one_hot: label {{}} is not one of {classes} classes"
    )
    dtype = dtype_for(0, on_value, off_value).numpy
    return dispatch(indexing.one_hot, labels, on_value, off_value, classes=classes, dtype=dtype)
