"""Functions on the parameters of a module, and on batches of sequences."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from ofjax.core.absent import absent_from as _absent_from
from ofjax.nn.utils import (
    fusion as fusion,
    parameters_grouping as parameters_grouping,
    parametrizations as parametrizations,
    parametrize as parametrize,
    prune as prune,
    rnn as rnn,
)
from ofjax.nn.utils.fusion import fuse_conv_bn_eval as fuse_conv_bn_eval
from ofjax.nn.utils.normalization import (
    remove_spectral_norm as remove_spectral_norm,
    remove_weight_norm as remove_weight_norm,
    spectral_norm as spectral_norm,
    weight_norm as weight_norm,
)
from ofjax.nn.utils.parameters import (
    parameters_to_vector as parameters_to_vector,
    skip_init as skip_init,
    vector_to_parameters as vector_to_parameters,
)
from ofjax.nn.utils.parameters_grouping import ContiguousParamsGroup as ContiguousParamsGroup
from ofjax.optim.clipping import (
    clip_grad_norm_ as clip_grad_norm_,
    clip_grad_value_ as clip_grad_value_,
    clip_grads_with_norm_ as clip_grads_with_norm_,
    get_total_norm as get_total_norm,
)

if not _TYPE_CHECKING:
    __getattr__ = _absent_from(__name__)
