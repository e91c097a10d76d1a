"""Reverse-mode differentiation."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from ofjax.autograd import functional as functional, graph as graph
from ofjax.autograd.finite_differences import gradcheck as gradcheck, gradgradcheck as gradgradcheck
from ofjax.autograd.function import Function as Function, FunctionCtx as FunctionCtx
from ofjax.autograd.functional import (
    hessian as hessian,
    hvp as hvp,
    jacobian as jacobian,
    jvp as jvp,
    vhp as vhp,
    vjp as vjp,
)
from ofjax.core.absent import absent_from as _absent_from
from ofjax.core.autodiff.grad_mode import (
    enable_grad as enable_grad,
    inference_mode as inference_mode,
    is_grad_enabled as is_grad_enabled,
    no_grad as no_grad,
    set_grad_enabled as set_grad_enabled,
)
from ofjax.functions.gradients import backward as backward, grad as grad

if not _TYPE_CHECKING:
    __getattr__ = _absent_from(__name__)
