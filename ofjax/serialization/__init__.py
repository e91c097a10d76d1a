"""Checkpoints: `flow.save`, `flow.load` and its allow-list. The manual describes the formats."""

from ofjax.nn.graph.export.exported import ExportedGraph as ExportedGraph
from ofjax.nn.graph.export.open_sizes import Dim as Dim
from ofjax.serialization.allow_list import (
    add_safe_globals as add_safe_globals,
    clear_safe_globals as clear_safe_globals,
    get_safe_globals as get_safe_globals,
    safe_globals as safe_globals,
)
from ofjax.serialization.loading import load as load
from ofjax.serialization.saving import save as save
