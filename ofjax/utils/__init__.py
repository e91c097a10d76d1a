"""What sits around a model."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from ofjax.core.absent import absent_from as _absent_from
from ofjax.utils import (
    checkpoint as checkpoint,
    data as data,
    global_view as global_view,
    tensor as tensor,
)

if not _TYPE_CHECKING:
    __getattr__ = _absent_from(__name__)
