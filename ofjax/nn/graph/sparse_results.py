"""Carries sparse gradients out of a recorded function, as a tensor of ids and one of rows."""

from collections.abc import Iterable

from ofjax._tensor import Tensor
from ofjax.core.autodiff.row_gradients import RowGradient
from ofjax.core.dispatch.dispatcher import value_of
from ofjax.core.tensor.base import wrap
from ofjax.functions.global_tensors import placed


def as_tensors(gradients: Iterable[RowGradient]) -> list[Tensor]:
    """The ids and the rows of each. They are split alike, so that a loop joins them alike."""
    parts = [(wrap(ids), rows) for ids, rows in map(RowGradient.joined, gradients)]
    return [tensor for ids, rows in parts for tensor in (ids, placed(rows, ids._place))]


class SparseResults:
    """Remembers what some gradients were of, without holding on to their values."""

    def __init__(self, gradients: Iterable[RowGradient]) -> None:
        self._owners = [(gradient.value.spec, gradient.table) for gradient in gradients]

    def taken(self, results: list[Tensor]) -> tuple[list[RowGradient], list[Tensor]]:
        """The gradients from results that begin with their `as_tensors`, and the other results."""
        gradients = [
            RowGradient(spec, [(value_of(results[2 * i]), results[2 * i + 1])], table)
            for i, (spec, table) in enumerate(self._owners)
        ]
        return gradients, results[2 * len(gradients) :]
