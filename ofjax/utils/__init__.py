"""What sits around a model."""

from ofjax.utils import (
    checkpoint as checkpoint,
    data as data,
    global_view as global_view,
    tensor as tensor,
)
