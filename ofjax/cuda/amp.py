"""Mixed precision on the GPU."""

from ofjax import amp
from ofjax.amp import GradScaler
from ofjax.core.dtype import DType

__all__ = ["GradScaler", "autocast"]


class autocast(amp.autocast):
    """`flow.autocast("cuda", ...)`."""

    def __init__(
        self, enabled: bool = True, dtype: DType | None = None, cache_enabled: bool | None = None
    ) -> None:
        super().__init__("cuda", dtype, enabled, cache_enabled)
