"""`torch.amp`, for the GPU."""

from functools import partial
from typing import Any

from ofjax.mock_torch.dialect import amp


class GradScaler(amp.GradScaler):
    """`torch.amp.GradScaler("cuda", ...)`."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__("cuda", *args, **options)


custom_bwd = partial(amp.custom_bwd, device_type="cuda")
custom_fwd = partial(amp.custom_fwd, device_type="cuda")
