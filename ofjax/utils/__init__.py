"""What sits around a model."""

from ofjax.utils import checkpoint, data, global_view, tensor
