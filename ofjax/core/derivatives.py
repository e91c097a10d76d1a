"""One step of a backward pass: from the gradients of a node's outputs to those of its inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ofjax.core.call import pointwise_pullback, pullback, substitute
from ofjax.core.context import context
from ofjax.core.dispatch import apply, dispatch, value_of
from ofjax.core.recorder import cut_if_due, record
from ofjax.core.size import expands_to
from ofjax.core.tape import CustomNode, Node, OpNode, ViewNode, released_error
from ofjax.core.tensor_base import edge_of, wrap
from ofjax.engine.value import Spec
from ofjax_ops import pointwise, reduction, views
from ofjax_ops.declaration import Family

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


def pull_back(node: Node, grads: list[Tensor | None]) -> Sequence[Tensor | None]:
    """The gradient for each of the node's edges. At least one of `grads` is not None."""
    if isinstance(node, OpNode):
        return substitute([None] * len(node.edges), node.plan.wanted, _of_op(node, grads))
    if isinstance(node, CustomNode):
        return node.backward(grads)
    assert isinstance(node, ViewNode)
    steps, starts = node.view.steps, node.view.starts
    if not steps:
        return grads
    return [dispatch(views.take_backward, grads[0], *starts, steps=steps, shape=node.shape)]


def _of_op(node: OpNode, grads: list[Tensor | None]) -> list[Tensor]:
    if node.saved is None:
        raise released_error(node)
    plan, (operands, residuals) = node.plan, node.saved
    seeded = {position: grad for position, grad in enumerate(grads) if grad is not None}
    values = [value_of(grad) for grad in seeded.values()]
    is_pointwise = plan.call.op.family is Family.POINTWISE
    # The tape does not know how residuals depend on the operands, so second derivatives through
    # them would be silently wrong. Under create_graph, start again from the operands.
    if is_pointwise or context.grad_enabled:
        return apply(
            pointwise_pullback if is_pointwise else pullback,
            operands + values,
            [*node.edges, *map(edge_of, seeded.values())],
            {"call": plan.call, "wanted": plan.wanted, "seeded": tuple(seeded)},
            plan.kernel.place,
        )
    specs = substitute([None] * len(grads), list(seeded), [value.spec for value in values])
    cut_if_due(is_forward=False)
    return [wrap(value) for value in record(plan.backward_kernel(tuple(specs)), residuals + values)]


def conform(grad: Tensor, spec: Spec, source: Node | None) -> Tensor:
    """Undo on a gradient the broadcast, cast or transfer that its tensor went through."""
    if grad._shape != spec.shape:
        if not expands_to(spec.shape, grad._shape):
            raise RuntimeError(
                f"{source.name() if source else 'backward'} gave a gradient of shape {grad._shape} "
                f"for a tensor of shape {spec.shape}"
            )
        grad = dispatch(reduction.sum_to_shape, grad, shape=spec.shape)
    held = grad._storage.value.spec
    if held.dtype != spec.dtype or held.place != spec.place:
        grad = dispatch(pointwise.cast, grad, dtype=spec.dtype, place=spec.place)
    return grad
