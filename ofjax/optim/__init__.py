"""Optimizers and learning rate schedules."""

from ofjax.optim import lr_scheduler
from ofjax.optim.adam import Adam, AdamW
from ofjax.optim.optimizer import Optimizer
from ofjax.optim.sgd import SGD
