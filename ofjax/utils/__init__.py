"""What sits around a model."""

from ofjax.utils import data, tensor
