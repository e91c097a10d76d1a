"""One call of a function on a batch, and its node on the tape.

The function leaves a tape of its own, on stand-ins for one example. The outer tape gets one node
for it, whose backward pass walks that tape under the same batching. So `detach`, hooks and
`autograd.Function` hold, for derivatives of any order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ofjax._tensor import Tensor
from ofjax.core.autodiff.backward import compute_gradients
from ofjax.core.autodiff.tape import CustomNode, Edge, Node, released_error
from ofjax.core.context import context
from ofjax.core.dispatch.dispatcher import value_of
from ofjax.core.dispatch.queueing import cut_if_due
from ofjax.core.staging.batching import BatchCapture, Outer, Outers
from ofjax.core.staging.capture import Feed
from ofjax.core.tensor.base import edge_of, wrap
from ofjax.engine.value import Spec, Value


def next_serial() -> int:
    """A number above those of all the tape's nodes so far, and below those of all later ones."""
    return Node((), ()).serial


class _Entrance(CustomNode):
    """Where the inner tape meets the edge `outer`: at an input, or at a closed-over tensor."""

    __slots__ = ("is_batched", "outer")

    def __init__(self, outer: Edge, spec: Spec, is_batched: bool) -> None:
        # A shared tensor stays connected, for a cache that the function has computed from it.
        super().__init__([] if is_batched else [outer], [spec])
        self.outer, self.is_batched = outer, is_batched

    def name(self) -> str:
        return "vmap_input"

    def backward(self, grads: list[Tensor | None]) -> Sequence[Tensor | None]:
        return grads


class Result(NamedTuple):
    """A result with the batch as its first dimension. That is expanded unless it `varies`."""

    tensor: Tensor
    varies: bool


class Batch:
    """The `size` examples that a forward pass and all its backward passes run on."""

    def __init__(self, size: int, draw: Callable[[Feed], Outer]) -> None:
        self.size, self._draw = size, draw
        self._outers = Outers()
        self._serials: list[range] = []  # Of the nodes of the inner tape.

    def call(
        self, function: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor]
    ) -> list[Result]:
        """Map a function over the first dimension of the inputs."""
        cut_if_due(context.grad_enabled)
        given = [(value_of(x), edge_of(x) if context.grad_enabled else None) for x in inputs]
        capture, start = BatchCapture(self._outers, self._draw), next_serial()
        edges: list[Edge | None] = []

        def example(whole: Value, edge: Edge | None) -> Tensor:
            value = capture.recording.stand_in(Outer(whole, True))
            return wrap(value, edge and (_Entrance(edge, value.spec, True), 0))

        def on_examples() -> list[Value]:
            results = function(*[example(*each) for each in given])
            edges.extend(edge_of(result) if context.grad_enabled else None for result in results)
            return list(map(value_of, results))

        outers = capture.batched(on_examples)
        self._serials.append(range(start, next_serial()))
        tensors = [wrap(x) if varies else self._expanded(wrap(x)) for x, varies in outers]
        edges, entrances = self._enclosed(edges)
        if entrances:
            node = _BatchNode(self, entrances, edges, [tensor._spec for tensor in tensors])
            pairs = enumerate(zip(tensors, edges))
            tensors = [wrap(value_of(x), (node, i)) if edge else x for i, (x, edge) in pairs]
        return [Result(tensor, outer.is_batched) for tensor, outer in zip(tensors, outers)]

    def _expanded(self, shared: Tensor) -> Tensor:
        return shared.unsqueeze(0).expand(self.size, *shared._shape)

    def _enclosed(self, edges: Iterable[Edge | None]) -> tuple[list[Edge | None], list[_Entrance]]:
        """Put an entrance on each edge that leaves the inner tape, from these edges on.

        A backward pass can then stop at all of them, even if one outer edge leads to another.
        Returns the edges as they are now, and the entrances that they lead to.
        """
        shared: dict[Edge, _Entrance] = {}
        seen: dict[Node, None] = {}
        stack: list[Node] = []

        def inner(edge: Edge | None) -> Edge | None:
            if edge is None:
                return None
            node, position = edge
            if not any(node.serial in serials for serials in self._serials):
                if edge not in shared:
                    shared[edge] = _Entrance(edge, node.results[position], False)
                    shared[edge].serial = self._serials[-1].start
                node, position = shared[edge], 0
            if node not in seen:
                seen[node] = None
                stack.append(node)
            return node, position

        enclosed = list(map(inner, edges))
        while stack:
            if not isinstance(node := stack.pop(), _Entrance):
                node.edges = list(map(inner, node.edges))
        return enclosed, [node for node in seen if isinstance(node, _Entrance)]


class _BatchNode(CustomNode):
    __slots__ = ("_inner",)

    def __init__(
        self, batch: Batch, entrances: list[_Entrance], exits: list[Edge | None], specs: list[Spec]
    ) -> None:
        super().__init__([entrance.outer for entrance in entrances], specs)
        self._inner: tuple[Batch, list[_Entrance], list[Edge | None]] | None
        self._inner = batch, entrances, exits

    def name(self) -> str:
        return "vmap_backward"

    def release(self) -> None:
        self._inner = None

    def backward(self, grads: list[Tensor | None]) -> Sequence[Tensor | None]:
        if self._inner is None:
            raise released_error(self)
        batch, entrances, exits = self._inner
        seeded = [(edge, grad) for edge, grad in zip(exits, grads) if edge and grad is not None]
        reached: list[_Entrance] = []

        def pull(*seeds: Tensor) -> list[Tensor]:
            pairs = [(edge, seed) for (edge, _), seed in zip(seeded, seeds)]
            targets: list[Edge] = [(entrance, 0) for entrance in entrances]
            found = compute_gradients(pairs, targets, True, context.grad_enabled)
            reached.extend(each for each, grad in zip(entrances, found) if grad is not None)
            return [grad for grad in found if grad is not None]

        results = batch.call(pull, [grad for _, grad in seeded])
        totals = {
            entrance: grad if entrance.is_batched else grad.sum(0)
            for entrance, (grad, _) in zip(reached, results)
        }
        return list(map(totals.get, entrances))
