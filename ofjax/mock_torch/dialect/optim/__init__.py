"""Where `torch.optim` differs from `oneflow.optim`."""

from ofjax.mock_torch import placeholders as _placeholders
from ofjax.mock_torch.dialect.optim._base import (
    Optimizer as Optimizer,
    _default_to_fused_or_foreach as _default_to_fused_or_foreach,
    _get_capturable_supported_devices as _get_capturable_supported_devices,
    _use_grad_for_differentiable as _use_grad_for_differentiable,
)
from ofjax.mock_torch.dialect.optim._optimizers import (
    ASGD as ASGD,
    LBFGS as LBFGS,
    SGD as SGD,
    Adadelta as Adadelta,
    Adagrad as Adagrad,
    Adam as Adam,
    Adamax as Adamax,
    AdamW as AdamW,
    NAdam as NAdam,
    RAdam as RAdam,
    RMSprop as RMSprop,
    Rprop as Rprop,
)
from ofjax.optim.optimizer import Params as _Params, required as required

ParamsT = _Params

Adafactor = _placeholders.unavailable_class("torch.optim.Adafactor")
Muon = _placeholders.unavailable_class("torch.optim.Muon")
SparseAdam = _placeholders.unavailable_class("torch.optim.SparseAdam")
