"""PyTorch's encoder, which in inference may leave padded positions out."""

from ofjax import nn
from ofjax._tensor import Tensor
from ofjax.core.autodiff.grad_mode import is_grad_enabled
from ofjax.nn.modules.transformer import _ACTIVATIONS, Activation


def _get_activation_fn(activation: str) -> Activation:
    if activation not in _ACTIVATIONS:
        raise RuntimeError(f"activation must be 'relu' or 'gelu', not {activation!r}")
    return _ACTIVATIONS[activation]


def _is_plain(layer: nn.Module) -> bool:
    """Whether PyTorch has a kernel that runs this layer on unpadded sequences."""
    if not isinstance(layer, nn.TransformerEncoderLayer):
        return False
    attention, activation = layer.self_attn, layer.activation
    return (
        (activation in _ACTIVATIONS.values() or isinstance(activation, nn.ReLU | nn.GELU))
        and not layer.norm_first
        and attention.batch_first
        and attention.in_proj_bias is not None
        and attention.num_heads % 2 == 0
    )


class TransformerEncoder(nn.TransformerEncoder):
    """Copies of a layer, and perhaps a `norm`.

    Where PyTorch would skip the padding at the end of each sequence, the layers give zeros there.
    """

    def __init__(
        self,
        encoder_layer: nn.Module,
        num_layers: int,
        norm: nn.Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)
        self.enable_nested_tensor, self.mask_check = enable_nested_tensor, mask_check
        self.use_nested_tensor = enable_nested_tensor and _is_plain(encoder_layer)

    def _may_skip_padding(self, src: Tensor) -> bool:
        first = self.layers[0]
        is_recorded = is_grad_enabled() and any(t.requires_grad for t in (src, *first.parameters()))
        return self.use_nested_tensor and src.ndim == 3 and not (first.training or is_recorded)

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        if mask is not None or src_key_padding_mask is None or not self._may_skip_padding(src):
            return super().forward(src, mask, src_key_padding_mask, is_causal)
        output = self._through_layers(
            src, src_key_padding_mask=src_key_padding_mask, is_causal=bool(is_causal)
        )
        is_padding = src_key_padding_mask.bool()
        is_all_at_the_end = (is_padding[:, 1:] | ~is_padding[:, :-1]).all()
        return self._normalized(output.masked_fill((is_padding & is_all_at_the_end)[..., None], 0))


class Transformer(nn.Transformer):
    """An encoder, and a decoder that attends to its output."""

    _encoder_class = TransformerEncoder
