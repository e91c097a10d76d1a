"""Multi-head attention."""

from ofjax._tensor import Tensor
from ofjax.core.device import DeviceLike
from ofjax.core.dtype import DType
from ofjax.nn import init
from ofjax.nn.functional.dropping import require_probability
from ofjax.nn.functional.multi_head import appended, attend_by_heads, project
from ofjax.nn.modules.dense import Linear
from ofjax.nn.modules.layer import Layer


class MultiheadAttention(Layer):
    """Projects queries, keys and values, attends in `num_heads` slices, and projects the result.

    The inputs are `(time, batch, features)`, with the first two swapped if `batch_first`, or
    `(time, features)`. Keys and values may have `kdim` and `vdim` features. `add_bias_kv` appends a
    trained key and value to every sequence, and `add_zero_attn` a zero one.

    >>> x = flow.ones(5, 3, 8)
    >>> output, weights = nn.MultiheadAttention(8, 2)(x, x, x)
    >>> output.shape, weights.shape
    (oneflow.Size([5, 3, 8]), oneflow.Size([3, 5, 5]))
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ValueError(f"{embed_dim=} must be positive, and divisible by {num_heads=}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self.dropout = require_probability(dropout)
        self.add_zero_attn, self.batch_first = add_zero_attn, batch_first
        self._qkv_same_embed_dim = joint = self.kdim == self.vdim == embed_dim

        self._add_parameter("in_proj_weight", (3 * embed_dim, embed_dim), device, dtype, joint)
        self._add_parameter("q_proj_weight", (embed_dim, embed_dim), device, dtype, not joint)
        self._add_parameter("k_proj_weight", (embed_dim, self.kdim), device, dtype, not joint)
        self._add_parameter("v_proj_weight", (embed_dim, self.vdim), device, dtype, not joint)
        self._add_parameter("in_proj_bias", 3 * embed_dim, device, dtype, bias)
        self._add_parameter("bias_k", (1, 1, embed_dim), device, dtype, add_bias_kv)
        self._add_parameter("bias_v", (1, 1, embed_dim), device, dtype, add_bias_kv)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _separate_weights(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.q_proj_weight, self.k_proj_weight, self.v_proj_weight

    def _reset_parameters(self) -> None:
        for initialize, parameters in (
            (init.xavier_uniform_, (self.in_proj_weight, *self._separate_weights())),
            (init.zeros_, (self.in_proj_bias, self.out_proj.bias)),
            (init.xavier_normal_, (self.bias_k, self.bias_v)),
        ):
            for parameter in parameters:
                if parameter is not None:
                    initialize(parameter)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The result, and the weights: `(batch, [heads,] queries, keys)`, or None.

        `key_padding_mask` is `(batch, keys)`; `attn_mask` is `([batch * heads,] queries, keys)`.
        A bool mask is true where a key is hidden, and a floating one is added to the scores.
        `is_causal` hides from each query the keys after its own position.
        """
        projections = self.in_proj_weight, self._separate_weights(), self.in_proj_bias
        query, key, value = project((query, key, value), *projections)
        adds_zero = self.add_zero_attn
        mixed, weights = attend_by_heads(
            query,
            key,
            value,
            (appended(self.bias_k, adds_zero, key), appended(self.bias_v, adds_zero, value)),
            attn_mask,
            key_padding_mask,
            heads=self.num_heads,
            dropout_p=self.dropout if self.training else 0.0,
            batch_first=bool(self.batch_first),
            is_causal=is_causal,
            need_weights=need_weights,
            average_weights=average_attn_weights,
        )
        return self.out_proj(mixed), weights
