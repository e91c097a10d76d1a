"""Mixed precision."""

from ofjax.amp.grad_scaler import GradScaler as GradScaler, StaticGradScaler as StaticGradScaler
from ofjax.core.autocast import autocast as autocast
