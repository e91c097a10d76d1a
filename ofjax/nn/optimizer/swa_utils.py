"""Another path to `optim.swa_utils`."""

from ofjax.optim.swa_utils import SWALR, AveragedModel, update_bn

__all__ = ["SWALR", "AveragedModel", "update_bn"]
