"""Functions on the parameters of a module, and on batches of sequences."""

from ofjax.nn.utils import prune, rnn
from ofjax.nn.utils.normalization import (
    remove_spectral_norm,
    remove_weight_norm,
    spectral_norm,
    weight_norm,
)
from ofjax.nn.utils.parameters import parameters_to_vector, skip_init, vector_to_parameters
from ofjax.optim.clipping import clip_grad_norm_, clip_grad_value_
