"""Lets an update read and write only some rows of a parameter and of its state."""

from ofjax._tensor import Tensor
from ofjax.core.autodiff.row_gradients import RowGradient
from ofjax.core.dispatch.checks import note_restored
from ofjax.core.dispatch.dispatcher import run, value_of
from ofjax.core.tensor.base import alias, wrap
from ofjax.core.tensor.mutation import write, write_storages
from ofjax.core.tensor.storage import Storage
from ofjax.engine.value import Value
from ofjax_ops import rows as ops


class _Rows(Storage):
    """Some rows of a tensor, to which a write is passed on.

    A failed check or an overflow then undoes the write to these rows, which takes no pass over all.
    """

    __slots__ = ("_ids", "_table")

    def __init__(self, table: Tensor, ids: Value) -> None:
        super().__init__(run(ops.take_rows, value_of(table), ids)[0])
        self._table, self._ids = table, ids

    def store(self, value: Value) -> None:
        old = value_of(self._table)
        (new,) = run(ops.put_rows, old, self._ids, value)
        if self._table._view is None:
            note_restored(new, old)
            write_storages([(self._table._storage, new)], are_guarded=True)
        else:
            write(self._table, new)


def used_rows(param: Tensor, gradient: RowGradient, state: list[Tensor]) -> list[Tensor]:
    """The parameter, its gradient and its state, cut down to a row for each of the gradient's ids.

    The rows of an id that repeats are all equal, so that the shapes do not depend on the ids.
    """
    ids, sums, firsts = gradient.coalesced()
    grad = wrap(run(ops.take_rows, value_of(sums), firsts)[0])
    rows, *rest = [alias(_Rows(each, ids)) if each.ndim else each for each in (param, *state)]
    return [rows, grad, *rest]
