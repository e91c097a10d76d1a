"""Reverse-mode differentiation."""

from ofjax.autograd import functional, graph
from ofjax.autograd.finite_differences import gradcheck, gradgradcheck
from ofjax.autograd.function import Function, FunctionCtx
from ofjax.autograd.functional import hessian, hvp, jacobian, jvp, vhp, vjp
from ofjax.core.grad_mode import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    no_grad,
    set_grad_enabled,
)
from ofjax.functions.gradients import backward, grad
