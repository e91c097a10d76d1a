"""Functions on the parameters of a module."""

from ofjax.optim.clipping import clip_grad_norm_, clip_grad_value_
