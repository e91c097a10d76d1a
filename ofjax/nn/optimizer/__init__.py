"""The paths under which OneFlow defines parts of `optim`, and from which libraries import them."""

from ofjax.nn.optimizer import (
    lr_scheduler as lr_scheduler,
    optimizer as optimizer,
    swa_utils as swa_utils,
)
