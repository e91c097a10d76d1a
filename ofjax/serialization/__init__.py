"""Checkpoints: `flow.save` and `flow.load`. The manual describes the formats."""

from ofjax.serialization.loading import load as load
from ofjax.serialization.saving import save as save
