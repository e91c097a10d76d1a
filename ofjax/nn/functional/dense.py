"""Linear maps, and tables of vectors."""

from ofjax._tensor import Tensor
from ofjax.core.checks import checked_indices
from ofjax.core.dispatch import dispatch, run, value_of
from ofjax.core.mutation import write
from ofjax.core.tensor_base import require_tensors
from ofjax.functions.creation import dtype_for
from ofjax.functions.gathering import require_integers
from ofjax.functions.views import position_in
from ofjax_ops import indexing, linalg


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`: from `(..., in)` to `(..., out)`, with a weight of `(out, in)`.

    >>> F.linear(flow.ones(5, 3), flow.ones(2, 3)).shape
    oneflow.Size([5, 2])
    """
    require_tensors(input, weight, optional=[bias])
    shape, weights = input._shape, weight._shape
    if len(weights) != 2 or shape[-1:] != weights[1:]:
        raise RuntimeError(
            f"linear: input {shape} does not fit weight {weights}, which must be (out_features, "
            "in_features). Reshape the input, or build the layer with the input's last size."
        )
    if bias is not None and bias._shape not in (weights[:1], (1,), ()):
        raise RuntimeError(f"linear: bias {bias._shape} does not fit weight {weights}")
    return dispatch(linalg.linear, input, weight, bias)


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

    >>> F.embedding(flow.tensor([1, 0]), flow.eye(2)).tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    require_tensors(input, weight)
    if sparse:
        raise NotImplementedError("embedding: sparse gradients are not supported")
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
    return dispatch(
        indexing.embedding, weight, ids, padding=padding, scale_by_count=scale_grad_by_freq
    )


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
