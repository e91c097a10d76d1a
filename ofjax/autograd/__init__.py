"""Reverse-mode differentiation."""

from ofjax.autograd import graph
from ofjax.autograd.function import Function, FunctionCtx
from ofjax.core.grad_mode import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    no_grad,
    set_grad_enabled,
)
from ofjax.functions.gradients import backward, grad
