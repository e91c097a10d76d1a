"""Another path to the base class of `optim.lr_scheduler`."""

from ofjax.optim.lr_scheduler import LRScheduler

__all__ = ["LRScheduler"]
