"""Where `torch.utils.data` differs from `oneflow.utils.data`."""

from ofjax.mock_torch.dialect.utils.data._utils.collate import (
    default_collate as default_collate,
    default_convert as default_convert,
)
from ofjax.mock_torch.dialect.utils.data.dataloader import (
    DataLoader as DataLoader,
)
