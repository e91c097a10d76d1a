"""Mixed precision."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from ofjax.amp.grad_scaler import GradScaler as GradScaler, StaticGradScaler as StaticGradScaler
from ofjax.core.absent import absent_from as _absent_from
from ofjax.core.dispatch.autocast import autocast as autocast

if not _TYPE_CHECKING:
    __getattr__ = _absent_from(__name__)
