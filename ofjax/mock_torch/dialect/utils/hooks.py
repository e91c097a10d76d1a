"""What registering a hook returns."""

from ofjax.core.hooks import RemovableHandle as RemovableHandle
