"""Where `torch.nn.utils` differs from `oneflow.nn.utils`."""

from ofjax.mock_torch.dialect.nn.utils.clip_grad import (
    clip_grad_norm_ as clip_grad_norm_,
    clip_grad_value_ as clip_grad_value_,
)
