"""Optimizers and learning rate schedules.

`swa_utils` builds on `nn`, which builds on this package, so it is `nn.optimizer` that imports it.
"""

from typing import TYPE_CHECKING

from ofjax.core.absent import absent_from as _absent_from
from ofjax.optim import lr_scheduler as lr_scheduler
from ofjax.optim.adam import LAMB as LAMB, Adam as Adam, AdamW as AdamW
from ofjax.optim.adam_variants import Adamax as Adamax, NAdam as NAdam, RAdam as RAdam
from ofjax.optim.adaptive import Adadelta as Adadelta, Adagrad as Adagrad, RMSprop as RMSprop
from ofjax.optim.classical import ASGD as ASGD, Rprop as Rprop
from ofjax.optim.lbfgs import LBFGS as LBFGS
from ofjax.optim.optimizer import Optimizer as Optimizer
from ofjax.optim.sgd import SGD as SGD

if TYPE_CHECKING:
    from ofjax.optim import swa_utils as swa_utils

if not TYPE_CHECKING:
    __getattr__ = _absent_from(__name__)
