"""Names that libraries import for an attention with custom scores, which ofjax lacks."""

from ofjax.mock_torch.placeholders import unavailable_class, unavailable_function

_DEFAULT_SPARSE_BLOCK_SIZE = 128

AuxRequest = unavailable_class("torch.nn.attention.flex_attention.AuxRequest")
BlockMask = unavailable_class("torch.nn.attention.flex_attention.BlockMask")
create_block_mask = unavailable_function("torch.nn.attention.flex_attention.create_block_mask")
flex_attention = unavailable_function("torch.nn.attention.flex_attention.flex_attention")
