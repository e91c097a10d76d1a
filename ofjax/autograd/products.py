"""Products of a Jacobian with a vector, from either side, on a tape that has been recorded."""

import contextlib
from collections.abc import Iterator, Sequence

from ofjax._tensor import Tensor
from ofjax.autograd.function import in_forward_mode
from ofjax.core.autodiff.grad_mode import enable_grad
from ofjax.core.autodiff.tape import Node, reachable
from ofjax.core.dispatch.dispatcher import value_of
from ofjax.core.tensor.base import edge_of, wrap
from ofjax.functions.creation import zeros_like
from ofjax.functions.gradients import grad

Several = tuple[Tensor, ...]


class _Variable(Node):
    """A leaf that a transform has made for itself. It matters to nobody once it is closed."""

    __slots__ = ("is_open",)

    def __init__(self) -> None:
        super().__init__((), ())
        self.is_open = True


@contextlib.contextmanager
def variables(tensors: Sequence[Tensor], keep_history: bool) -> Iterator[Several]:
    """Copies to differentiate by, each with its own place on the tape. The block is recorded."""
    leaf, made = _Variable(), []
    with enable_grad():
        for tensor in tensors:
            if not (keep_history and tensor.requires_grad) and tensor.dtype.is_inexact:
                leaf.results = [*leaf.results, tensor._spec]
                tensor = wrap(value_of(tensor), (leaf, len(leaf.results) - 1))
            made.append(tensor.clone())
        try:
            yield tuple(made)
        finally:
            leaf.is_open = False


def have_history(tensors: Sequence[Tensor]) -> list[bool]:
    """For each tensor, whether the tape leads from it to a leaf other than closed `variables`."""
    edges, alive = list(map(edge_of, tensors)), set()
    for node in reversed(reachable(edge[0] for edge in edges if edge)):
        is_leaf = not node.edges and (not isinstance(node, _Variable) or node.is_open)
        if is_leaf or any(edge and edge[0] in alive for edge in node.edges):
            alive.add(node)
    return [edge is not None and edge[0] in alive for edge in edges]


def pulled(
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    seeds: Sequence[Tensor | None],
    create_graph: bool,
    strict: bool = False,
) -> Several:
    """The seeds times the Jacobian: `grad`, with zeros wherever the tape has no path."""
    taped = [i for i, output in enumerate(outputs) if output.requires_grad]
    wanted = [x for x in inputs if x.requires_grad]
    found = grad(
        [outputs[i] for i in taped], wanted, [seeds[i] for i in taped], True, create_graph, True
    )
    grads = {x: g for x, g in zip(wanted, found) if g is not None}
    if strict and (
        len(taped) < len(outputs)
        or not all(x in grads and (grads[x].requires_grad or not create_graph) for x in inputs)
    ):
        raise RuntimeError(
            "an output, or a derivative of it, is independent of an input, which strict=True "
            "forbids. With strict=False, the derivative there is zero."
        )
    return tuple(grads[x] if x in grads else zeros_like(x) for x in inputs)


def pushed(
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    tangents: Sequence[Tensor],
    create_graph: bool,
    strict: bool = False,
) -> Several:
    """The Jacobian times the tangents: a pull is linear in its seeds, so pull that back."""
    with variables(list(map(zeros_like, outputs)), False) as seeds, in_forward_mode():
        grads = pulled(outputs, inputs, seeds, True, strict)
    return pulled(grads, seeds, tangents, create_graph, strict)
