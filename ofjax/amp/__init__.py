"""Mixed precision."""

from ofjax.amp.grad_scaler import GradScaler, StaticGradScaler
from ofjax.core.autocast import autocast
