"""Linear maps, tables of vectors, and the plumbing around them."""

from typing import Any, Self

from ofjax._tensor import Tensor
from ofjax.core.device import DeviceLike
from ofjax.core.dtype import DType
from ofjax.functions.views import position_in
from ofjax.nn import functional as F
from ofjax.nn import init
from ofjax.nn.modules.layer import Layer, reset_by_fan_in
from ofjax.nn.parameter import Parameter


class Identity(Layer):
    """Returns its input. It takes any arguments, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Tensor) -> Tensor:
        return input


class Flatten(Layer):
    """Merges a range of dimensions: by default, all but the batch."""

    _shown = ("start_dim", "end_dim")

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_dim, self.end_dim)


class Linear(Layer):
    """An affine map from `(..., in_features)` to `(..., out_features)`.

    >>> nn.Linear(3, 2)(flow.ones(5, 3)).shape
    oneflow.Size([5, 2])
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self._add_parameter("weight", (out_features, in_features), device, dtype)
        self._add_parameter("bias", out_features, device, dtype, present=bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight and the bias anew."""
        reset_by_fan_in(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"


class Embedding(Layer):
    """A trained vector for each id. See `functional.embedding` for the options.

    >>> nn.Embedding(10, 4)(flow.tensor([[1, 2, 9]])).shape
    oneflow.Size([1, 3, 4])
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = shape = num_embeddings, embedding_dim
        self.padding_idx = None if padding_idx is None else position_in(padding_idx, shape[0], 0)
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        if _weight is None:
            self._add_parameter("weight", shape, device, dtype)
            self.reset_parameters()
        elif _weight.shape != shape:
            raise ValueError(f"_weight has shape {tuple(_weight.shape)}, and not {shape}")
        else:
            self.weight = Parameter(_weight.to(device, dtype))

    @classmethod
    def from_pretrained(cls, embeddings: Tensor, freeze: bool = True, **options: Any) -> Self:
        """An embedding that shares the given matrix, and trains it only if not `freeze`."""
        rows, columns = embeddings.shape
        return cls(rows, columns, _weight=embeddings, **options).requires_grad_(not freeze)

    def reset_parameters(self) -> None:
        """Draw the vectors anew from a standard normal distribution. The padding one is zero."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            init.zeros_(self.weight.detach()[self.padding_idx])

    def forward(self, input: Tensor) -> Tensor:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse
        return F.embedding(input, self.weight, self.padding_idx, *options)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.num_embeddings}, {self.embedding_dim}{padding}"
