"""Transforms of functions, which nest in any order: derivatives, batching, and calls on weights."""

from ofjax.func.derivatives import (
    grad as grad,
    grad_and_value as grad_and_value,
    jvp as jvp,
    vjp as vjp,
)
from ofjax.func.jacobians import hessian as hessian, jacfwd as jacfwd, jacrev as jacrev
from ofjax.func.module_state import (
    functional_call as functional_call,
    stack_module_state as stack_module_state,
)
from ofjax.func.vectorizing import vmap as vmap
