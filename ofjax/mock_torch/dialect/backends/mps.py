"""Apple's GPUs."""

from ofjax.backends.mps import is_available

is_built = is_available
