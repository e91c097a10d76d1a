"""The backward pass: a walk over the tape, from the newest node to the oldest."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ofjax.core.autodiff.derivatives import conform, pull_back
from ofjax.core.autodiff.grad_mode import GradMode
from ofjax.core.autodiff.row_gradients import rows_in, sparse_sum
from ofjax.core.autodiff.tape import Edge, Node, ViewNode, reachable
from ofjax.core.context import context
from ofjax.core.dispatch.dispatcher import dispatch, run, value_of
from ofjax.core.tensor.base import TensorBase, edge_of, geometry, require_tensors, wrap
from ofjax.core.tensor.mutation import write
from ofjax.engine.queue import LOCK
from ofjax.engine.value import Zeros
from ofjax_ops import pointwise, views

if TYPE_CHECKING:
    from ofjax._tensor import Tensor

Seeds = Sequence[tuple[Edge, "Tensor"]]
BeforeWrite = Callable[["Tensor", "Tensor"], "Tensor"]
"""From a tensor and its gradient, to what is added to its `grad`."""
_FLOAT32 = np.dtype(np.float32)


def accumulate_gradients(seeds: Seeds, retain_graph: bool, create_graph: bool) -> None:
    """Add to the `grad` of every leaf, and every tensor that retains one, behind the seeds."""
    GradMode(create_graph).run(_accumulate, seeds, retain_graph)
    context.after_backward = not create_graph


def _accumulate(seeds: Seeds, retain_graph: bool) -> None:
    nodes = reachable([edge[0] for edge, _ in seeds])
    targets = [(node, position) for node in nodes for position in node.receivers]
    with (context.around_backward or _unchanged)(seeds) as (seeds, before_write):
        # Nothing is written before the whole walk has succeeded.
        found = _walk(nodes, seeds, targets, retain_graph)
        callbacks: dict[Callable[[], None] | None, None] = {}
        with LOCK:
            for (node, position), grad in found.items():
                tensor = node.receivers[position]()
                if tensor is not None and tensor._edge is not None:
                    if sparse := rows_in(grad):
                        _add_to_grad(tensor, sparse.mapped(partial(before_write, tensor)))
                    else:
                        _add_to_grad(tensor, before_write(tensor, grad))
                    callbacks[tensor._after_backward] = None
        del found
        for callback in filter(None, callbacks):
            callback()


def _unchanged(seeds: Seeds) -> AbstractContextManager[tuple[Seeds, BeforeWrite]]:
    return nullcontext((seeds, lambda tensor, grad: grad))


def compute_gradients(
    seeds: Seeds,
    targets: Sequence[Edge],
    retain_graph: bool,
    create_graph: bool,
) -> list[Tensor | None]:
    """The gradient at each target, visiting only the nodes that lead to one."""
    ends = {node for node, _ in targets}
    useful = set(ends)
    nodes = reachable(edge[0] for edge, _ in seeds)
    for node in reversed(nodes):
        if any(edge and edge[0] in useful for edge in node.edges):
            useful.add(node)
            ends.discard(node)

    def gradients() -> list[Tensor | None]:
        found = _walk([n for n in nodes if n in useful], seeds, targets, retain_graph, ends)
        return [_copy_of(found[target]) if target in found else None for target in targets]

    return GradMode(create_graph).run(gradients)


def _walk(
    nodes: list[Node],
    seeds: Seeds,
    targets: Sequence[Edge],
    retain_graph: bool,
    ends: Container[Node] = (),
) -> dict[Edge, Tensor]:
    """Send the seeds through the nodes, but not beyond `ends`, and return what the targets got."""
    pending: dict[Node, list[Tensor | None]] = {node: [None] * len(node.results) for node in nodes}
    wanted, found, summed, widened = set(targets), {}, set(), set()

    def send(edge: Edge | None, grad: Tensor | None, source: Node | None) -> None:
        if edge is not None and grad is not None and edge[0] in pending:
            node, position = edge
            grad, earlier = conform(grad, node.results[position], source), pending[node][position]
            if earlier is not None:
                if (total := sparse_sum(earlier, grad)) is None:
                    total = dispatch(pointwise.add, to_add_to(edge, earlier), grad)
                grad = total
            pending[node][position] = grad

    def to_add_to(edge: Edge, total: Tensor) -> Tensor:
        """From its third term on, a sum of halves is kept in float32."""
        if edge in summed and total._spec.dtype.itemsize < 4:
            widened.add(edge)
            return dispatch(pointwise.cast, total, dtype=_FLOAT32)
        summed.add(edge)
        return total

    def add_in_place(node: ViewNode, grad: Tensor | None) -> bool:
        """Add a view's gradient to its part of a sum that has begun, and say whether there is one.

        Otherwise each row that a loop takes from a tensor would cost a pass over all of it.
        """
        edge = node.edges[0]
        if not (node.view.starts and edge and edge[0] in pending):
            return False
        if (total := pending[edge[0]][edge[1]]) is None or total.is_global or rows_in(total):
            return False
        operands = to_add_to(edge, total), grad, *node.view.starts
        pending[edge[0]][edge[1]] = dispatch(views.add_backward, *operands, steps=node.view.steps)
        return True

    for edge, seed in seeds:
        send(edge, seed, None)
    for node in nodes:
        grads, has_gradient = pending.pop(node), False
        for position, grad in enumerate(grads):
            if grad is not None:
                has_gradient = True
                if (node, position) in widened:
                    dtype = node.results[position].dtype
                    grad = grads[position] = dispatch(pointwise.cast, grad, dtype=dtype)
                if position in node.hooks:
                    grad = grads[position] = _run_hooks(node, position, grad)
                if (node, position) in wanted:
                    found[node, position] = grad
        if has_gradient and node.edges and node not in ends:
            if isinstance(node, ViewNode) and add_in_place(node, grads[0]):
                continue
            for next_edge, grad in zip(node.edges, pull_back(node, grads)):
                send(next_edge, grad, node)
            if not retain_graph:
                node.release()
    return found


def _copy_of(grad: Tensor) -> Tensor:
    return sparse.mapped() if (sparse := rows_in(grad)) else clone(grad)


def _run_hooks(node: Node, position: int, grad: Tensor) -> Tensor:
    # A hook may write to it, and other nodes may have been sent the same one.
    grad, sparse = _copy_of(grad), rows_in(grad)
    for hook in list(node.hooks[position].values()):
        result = hook(grad)
        if result is None:
            continue
        if not isinstance(result, TensorBase) or result._shape != grad._shape:
            raise RuntimeError(
                f"a hook on a tensor of shape {grad._shape} must return None or a gradient of that "
                f"shape, but returned {getattr(result, 'shape', result)!r}"
            )
        if not (sparse and sparse.table):  # A hook sees only the stand-in for an external table.
            grad = conform(result, node.results[position], node)
    return grad


def _add_to_grad(tensor: Tensor, grad: Tensor) -> None:
    if context.capture is not None:
        context.capture.set_grad_aside(tensor)
    total = tensor._grad
    if (sparse := sparse_sum(total, grad)) is not None:
        if total is None or total._view is not None:
            tensor._grad = sparse
        else:  # Whoever holds the tensor sees the sum, as with a dense one.
            total._storage = sparse._storage
        return
    if context.grad_enabled:
        total = clone(grad) if total is None else dispatch(pointwise.add, total, grad)
        if total._place != tensor._place:
            total = dispatch(pointwise.cast, total, dtype=total.dtype.numpy, place=tensor._place)
        tensor._grad = total
        return
    if total is None:
        total = tensor._grad = wrap(Zeros(tensor._spec))
    old, new = value_of(total), value_of(grad)
    write(total, new if isinstance(old, Zeros) else run(pointwise.add, old, new)[0])


def clone(input: Tensor) -> Tensor:
    """A copy on the tape. It costs nothing: both hold one value until either is written."""
    require_tensors(input)
    edge = edge_of(input) if context.grad_enabled else None
    return wrap(value_of(input), edge and (ViewNode(edge, input._shape, geometry(input)), 0))
