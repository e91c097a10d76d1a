"""Averages sparse gradients over replicas, which have each used other rows."""

import math
from collections.abc import Sequence

import numpy as np

from ofjax._tensor import Tensor
from ofjax.core.autodiff.row_gradients import RowGradient, rows_in
from ofjax.core.dispatch.dispatcher import read
from ofjax.core.spmd.resharding import value_at
from ofjax.core.tensor.base import alias, wrap
from ofjax.engine.cluster import world
from ofjax.engine.host.indexing import sums_by_key
from ofjax.engine.spmd import collectives
from ofjax.engine.value import Zeros
from ofjax.nn.modules.module import Module


def average_sparse_gradients(module: Module, trained: Sequence[Tensor], name: str) -> set[Tensor]:
    """Average those that are dense on no rank, and return their parameters."""
    # A rank that has skipped a lookup has no gradient to show that the others' are sparse.
    tables = [each for each in module.modules() if vars(each).get("sparse") is True]
    declared = {parameter for table in tables for parameter in table.parameters()}
    candidates = [p for p in trained if p in declared or rows_in(p.grad)]
    if not candidates:
        return set()
    purpose, everyone = f"averaging the sparse gradients of {name}", range(world.WORLD_SIZE)
    is_dense = collectives.exchange([_is_dense(p.grad) for p in candidates], everyone, purpose)
    sparse = [p for p, flags in zip(candidates, zip(*is_dense)) if not any(flags)]
    for parameter in sparse:
        parameter._grad = alias(_averaged(parameter, purpose))
    return set(sparse)


def _is_dense(grad: Tensor | None) -> bool:
    return not (grad is None or rows_in(grad) or type(grad._storage.value) is Zeros)


def _averaged(parameter: Tensor, purpose: str) -> RowGradient:
    own, place = rows_in(parameter.grad), parameter._place
    ids, rows = np.zeros(0, np.int64), np.zeros((0, *parameter._shape[1:]), parameter.dtype.numpy)
    if own and own.parts:
        keys, values = own.joined()
        ids, rows, place = keys.to_numpy(), read(values / world.WORLD_SIZE), values._place
    ids, rows = (
        np.concatenate(collectives.all_to_all_uneven([array] * world.WORLD_SIZE, purpose))
        for array in (ids, rows)
    )
    # Each id is kept once, or the list would grow by the number of ranks at every backward pass.
    ids, sums = sums_by_key(ids, rows.reshape(len(ids), math.prod(rows.shape[1:])))
    rows = sums.astype(rows.dtype).reshape(len(ids), *rows.shape[1:])
    parts = [(value_at(ids, place), wrap(value_at(rows, place)))] if ids.size else []
    average = RowGradient(parameter._spec, parts, own.table if own else None)
    average.is_on_every_rank = True
    return average
