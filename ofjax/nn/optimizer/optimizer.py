"""Another path to `optim.optimizer`."""

from ofjax.optim.optimizer import Optimizer, ParamGroup, required

__all__ = ["Optimizer", "ParamGroup", "required"]
