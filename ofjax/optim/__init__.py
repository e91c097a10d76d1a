"""Optimizers and learning rate schedules.

`swa_utils` builds on `nn`, which builds on this package, so it is `nn.optimizer` that imports it.
"""

from ofjax.optim import lr_scheduler
from ofjax.optim.adam import LAMB, Adam, AdamW
from ofjax.optim.adam_variants import Adamax, NAdam, RAdam
from ofjax.optim.adaptive import Adadelta, Adagrad, RMSprop
from ofjax.optim.lbfgs import LBFGS
from ofjax.optim.optimizer import Optimizer
from ofjax.optim.sgd import SGD
