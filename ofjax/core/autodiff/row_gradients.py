"""Sparse gradients: those of a table of which a step has looked up only some rows.

Such a gradient is an ordinary tensor on a special storage. Code that knows nothing of it reads the
dense gradient, and the backward pass, clipping and the optimizers work on its rows alone.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from ofjax.core.autodiff.tape import CustomNode, Edge
from ofjax.core.context import context
from ofjax.core.dispatch.dispatcher import dispatch, dispatch_many, run, value_of
from ofjax.core.tensor.base import TensorBase, alias, edge_of, wrap
from ofjax.core.tensor.storage import Storage
from ofjax.engine.value import Spec, Value, Zeros
from ofjax_ops import rows as ops, shape

if TYPE_CHECKING:
    from ofjax._tensor import Tensor

Part = tuple[Value, "Tensor"]
"""Ids, and a row for each."""


class ExternalTable(Protocol):
    """A table that is in no tensor. A small parameter stands for it on the tape."""

    def require_room(self, rule: Any) -> None:
        """Refuse an optimizer's rule whose state the table cannot keep."""

    def update(self, gradient: RowGradient, rule: Any, initial: Sequence[float]) -> None:
        """Apply a rule, whose state starts from these numbers."""


class RowGradient(Storage):
    """The gradient of a tensor of `spec`, or of the external `table` that the tensor stands for.

    A write makes the first kind dense. The second kind reads as zeros, and keeps its rows.

    Attributes:
        parts: One for each lookup. None once the gradient is dense.
        is_on_every_rank: Whether local parts hold the rows of all the ranks, and not just its own.
    """

    __slots__ = ("_firsts", "is_on_every_rank", "parts", "table")

    def __init__(self, spec: Spec, parts: list[Part], table: ExternalTable | None = None) -> None:
        super().__init__(Zeros(spec))
        self.parts: list[Part] | None = parts
        self.table, self.is_on_every_rank = table, False
        self._firsts: Value | None = None

    def load(self) -> Value:
        if self.table is not None or not self.parts:
            return super().load()
        (ids, rows), spec = self.joined(), self.value.spec
        return run(ops.as_dense, ids, value_of(rows), shape=spec.shape, place=spec.place)[0]

    def store(self, value: Value) -> None:
        if self.table is None:
            self.parts = None
        super().store(value)

    def share(self) -> np.ndarray:
        """A copy while it is sparse, as there is no whole array to share."""
        return super().share() if self.parts is None else np.array(self.load().to_numpy())

    def clear(self) -> None:
        """Become a gradient without rows."""
        self.parts, self._firsts, self.value = [], None, Zeros(self.value.spec.logical())

    def joined(self) -> Part:
        """The parts as one. A write to its rows changes the gradient."""
        assert self.parts
        if len(self.parts) > 1:
            ids, rows = zip(*self.parts)
            (all_ids,) = run(shape.cat, *ids, axis=0)
            self.parts = [(all_ids, wrap(run(shape.cat, *map(value_of, rows), axis=0)[0]))]
        return self.parts[0]

    def coalesced(self) -> tuple[Value, Tensor, Value]:
        """`joined`, with each id's rows summed at its first position; and those positions."""
        ids, rows = self.joined()
        if self._firsts is None:
            ids, sums, self._firsts = run(ops.coalesce, ids, value_of(rows))
            self.parts = [(ids, rows := wrap(sums))]
        return ids, rows, self._firsts

    def with_parts(self, parts: Sequence[Part]) -> Tensor:
        """A gradient of the same table. It shares no tensor with these parts."""
        copies = [(ids, wrap(value_of(rows))) for ids, rows in parts]
        return alias(RowGradient(self.value.spec, copies, self.table))

    def mapped(self, function: Callable[[Tensor], Tensor] = lambda rows: rows) -> Tensor:
        """A copy, with a linear function applied to its rows."""
        return self.with_parts([(ids, function(rows)) for ids, rows in self.parts or ()])


def rows_in(grad: TensorBase | None) -> RowGradient | None:
    """The rows of a gradient, if it is sparse."""
    if grad is None or type(storage := grad._storage) is not RowGradient:
        return None
    return storage if storage.parts is not None and grad._view is None else None


def sparse_sum(first: Tensor | None, second: Tensor) -> Tensor | None:
    """The sum of two gradients, if that is sparse.

    A dense term is dropped beside an external table's rows: it belongs to the stand-in parameter.
    """
    earlier, later = rows_in(first), rows_in(second)
    if earlier and later:
        return later.with_parts([*(earlier.parts or ()), *(later.parts or ())])
    if later and (later.table or first is None or type(first._storage.value) is Zeros):
        return later.mapped()
    return earlier.mapped() if earlier and earlier.table else None


def stored_elements(grads: Sequence[Tensor], coalesced: bool = False) -> list[Tensor]:
    """What to read or scale in place of these gradients: of a sparse one, only the rows.

    Anything but a linear function needs them `coalesced`.
    """
    elements = []
    for grad in grads:
        if (sparse := rows_in(grad)) is None:
            elements.append(grad)
        elif sparse.parts:
            elements.append((sparse.coalesced() if coalesced else sparse.joined())[1])
    return elements


def is_trained_sparsely(weight: Tensor) -> bool:
    """Whether the Graph that is being recorded has this parameter in a sparse optimizer."""
    return context.capture is not None and weight in context.capture.sparse_parameters


class _Lookup(CustomNode):
    __slots__ = ("_ids", "_options", "_spec", "_table")

    def __init__(
        self, edge: Edge, result: Spec, ids: Value, table: ExternalTable | None, **options: Any
    ) -> None:
        super().__init__([edge], [result])
        self._spec, self._ids, self._table = edge[0].results[edge[1]], ids, table
        self._options = options

    def name(self) -> str:
        return "sparse_embedding_backward"

    def backward(self, grads: list[Any]) -> list[Tensor]:
        spec = self._spec.logical()
        if 0 in self._ids.spec.shape and self._table is None:
            return [alias(RowGradient(spec, []))]
        ids, rows = dispatch_many(ops.of_lookup, grads[0], self._ids, **self._options)
        if context.grad_enabled and self._table is None:  # Only a dense one has a derivative.
            return [dispatch(ops.as_dense, ids, rows, shape=spec.shape)]
        return [alias(RowGradient(spec, [(value_of(ids), wrap(value_of(rows)))], self._table))]


def with_sparse_gradient(
    rows: Value,
    weight: Tensor,
    ids: Value,
    padding: int | None = None,
    scale_by_count: bool = False,
    table: ExternalTable | None = None,
) -> Tensor:
    """Put on the tape the `rows` that came from `weight`, or from the table that it stands for."""
    edge = edge_of(weight) if context.grad_enabled else None
    if edge is None:
        return wrap(rows)
    # Any integer may be an external table's key, so it must pass over its padding by itself.
    becomes = ops.NO_ROW if table is None else padding
    options = {"padding": padding, "padding_becomes": becomes, "scale_by_count": scale_by_count}
    return wrap(rows, (_Lookup(edge, rows.spec, ids, table, **options), 0))
