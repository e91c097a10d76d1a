"""Linear maps, tables of vectors, and the plumbing around them."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from ofjax._tensor import Tensor
from ofjax.core.device import DeviceLike
from ofjax.core.dtype import DType
from ofjax.functions.views import position_in
from ofjax.nn import functional as F, init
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


class Unflatten(Layer):
    """Splits one dimension into several, of which one size may be -1."""

    _shown = ("dim", "unflattened_size")

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        self.dim, self.unflattened_size = dim, unflattened_size

    def forward(self, input: Tensor) -> Tensor:
        return input.unflatten(self.dim, self.unflattened_size)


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


class LazyLinear(Linear):
    """A `Linear` that takes `in_features` from its first input, or from a state dict.

    Its weight has no columns until then, which must be before a Graph runs it.

    >>> layer = nn.LazyLinear(2)
    >>> layer(flow.ones(5, 3)).shape, layer.in_features
    (oneflow.Size([5, 2]), 3)
    """

    def __init__(
        self,
        out_features: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(0, out_features, bias, device, dtype)

    def _fit_to(self, shape: Sequence[int]) -> None:
        if not self.weight.shape[1] and shape and shape[-1]:
            # The parameter stays the same object, so an optimizer may hold it already.
            self.weight.data = self.weight.new_zeros((self.out_features, shape[-1]))
            self.in_features = shape[-1]
            self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        self._fit_to(input.shape)
        return super().forward(input)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        shape = getattr(state_dict.get(prefix + "weight"), "shape", ())
        if shape[:-1] == (self.out_features,):
            self._fit_to(shape)
        super()._load_from_state_dict(state_dict, prefix, *args)


class Bilinear(Layer):
    """A trained bilinear form of two inputs for each output; see `functional.bilinear`."""

    _shown = ("in1_features", "in2_features", "out_features")

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.in1_features, self.in2_features = in1_features, in2_features
        self.out_features = out_features
        self._add_parameter("weight", (out_features, in1_features, in2_features), device, dtype)
        self._add_parameter("bias", out_features, device, dtype, present=bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight and the bias uniformly, within `1 / sqrt(in1_features)` of zero."""
        bound = 1 / math.sqrt(max(self.in1_features, 1))
        for parameter in self.parameters(recurse=False):
            init.uniform_(parameter, -bound, bound)

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return F.bilinear(input1, input2, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, bias={self.bias is not None}"


class _Table(Layer):
    _defaults: ClassVar[dict[str, Any]] = {
        "padding_idx": None,
        "max_norm": None,
        "norm_type": 2,
        "scale_grad_by_freq": False,
        "sparse": False,
    }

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
    def from_pretrained(
        cls, embeddings: Tensor, freeze: bool = True, *args: Any, **options: Any
    ) -> Self:
        """An embedding that shares the given matrix, and trains it only if not `freeze`."""
        rows, columns = embeddings.shape
        options["_weight"] = embeddings
        return cls(rows, columns, *args, **options).requires_grad_(not freeze)

    def reset_parameters(self) -> None:
        """Draw the vectors anew from a standard normal distribution. The padding one is zero."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            init.zeros_(self.weight.detach()[self.padding_idx])

    def extra_repr(self) -> str:
        options = {name: getattr(self, name) for name in self._defaults}
        shown = [f"{k}={v!r}" for k, v in options.items() if v != self._defaults[k]]
        return ", ".join([str(self.num_embeddings), str(self.embedding_dim), *shown])


class Embedding(_Table):
    """A trained vector for each id. See `functional.embedding` for the options.

    >>> nn.Embedding(10, 4)(flow.tensor([[1, 2, 9]])).shape
    oneflow.Size([1, 3, 4])
    """

    def forward(self, input: Tensor) -> Tensor:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse
        return F.embedding(input, self.weight, self.padding_idx, *options)


class EmbeddingBag(_Table):
    """One vector for each bag of ids. See `functional.embedding_bag` for the options."""

    _defaults = _Table._defaults | {"mode": None}

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        lookup = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        super().__init__(num_embeddings, embedding_dim, *lookup, _weight, device, dtype)
        self.mode, self.include_last_offset = mode, include_last_offset

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        lookup = self.max_norm, self.norm_type, self.scale_grad_by_freq
        bags = per_sample_weights, self.include_last_offset, self.padding_idx
        return F.embedding_bag(input, self.weight, offsets, *lookup, self.mode, self.sparse, *bags)
