"""The dispatcher: from an op on tensors to a kernel in the queue, and a node on the tape."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ofjax.core.autodiff.tape import Edge, OpNode
from ofjax.core.context import context
from ofjax.core.dispatch.plan import plan_for
from ofjax.core.dispatch.queueing import before_read, cut_if_due, host_value, record
from ofjax.core.spmd.resharding import everywhere, resharded
from ofjax.core.tensor.base import TensorBase, edge_of, wrap
from ofjax.core.tensor.view import View
from ofjax.engine.cluster import world
from ofjax.engine.place import CPU, GlobalLayout, Location
from ofjax.engine.spmd.global_kernel import Shadowed
from ofjax.engine.value import SCALAR_SPECS, Number, Spec, Value, compact
from ofjax_ops import views
from ofjax_ops.declaration import Op

if TYPE_CHECKING:
    from ofjax._tensor import Tensor

Operand = TensorBase | Value | Number | np.generic | None

_WORTH_A_CUT = 2**20  # Bytes to copy.


def dispatch(op: Op, *operands: Operand, place: Location | None = None, **static: Any) -> Tensor:
    """Record an op with one result. Mistakes in shapes, dtypes and devices raise here.

    Operands are data: a new Python number never compiles anything. The keywords are static. The
    result is on the operands' device, unless `place` names one. A global one names its sbp too.
    """
    return apply(op, operands, static, place)[0]


def dispatch_many(op: Op, *operands: Operand, **static: Any) -> list[Tensor]:
    """`dispatch` for an op with several results."""
    return apply(op, operands, static, None)


def dispatch_selection(
    op: Op, source: TensorBase, *indices: Value, place: Location | None = None, **static: Any
) -> Tensor:
    """`dispatch` for an op that reads only the elements of `source` that its indices name.

    From memory that NumPy shares, they are taken now. A queued op would need a snapshot of it all.
    """
    buffer = source._storage.shared_buffer()
    if buffer is not None and not (context.grad_enabled and edge_of(source)):
        is_due = buffer.nbytes > _WORTH_A_CUT or all(map(is_materialized, indices))
        if is_due and all(each.spec.place == CPU for each in indices):
            arrays = [*map(Value.to_numpy, indices)]
            selected = run_on_host(op, take_on_host(buffer, source._view), *arrays, **static)
            is_view = np.may_share_memory(selected, buffer)
            return wrap(host_value(selected.copy() if is_view else selected))
    return apply(op, (source, *indices), static, place)[0]


def apply(
    op: Op, operands: Sequence[Operand], static: dict[str, Any], place: Location | None
) -> list[Tensor]:
    """Record an op on the queue, and on the tape if an operand requires grad."""
    values: list[Value | Number] = []
    specs: list[Spec | None] = []
    edges: dict[int, Edge] = {}
    is_taping = context.grad_enabled
    for operand in operands:
        if operand is None:
            specs.append(None)
            continue
        if isinstance(operand, TensorBase):
            if is_taping and (edge := edge_of(operand)):
                edges[len(values)] = edge
            values.append(value := value_of(operand))
            specs.append(value.spec)
        else:
            values.append(data := _as_data(operand))
            specs.append(data.spec if isinstance(data, Value) else SCALAR_SPECS[type(data)])

    autocast = context.autocast if op.precision else ()
    plan = plan_for(
        op, tuple(static.items()), tuple(specs), tuple(edges), place, autocast, context.exact_sizes
    )
    is_taped = bool(edges and plan.differentiable)
    cut_if_due(is_taped)
    outputs = record(plan.kernel, values)
    count = len(plan.results)
    results = [wrap(outputs[0])] if count == 1 else list(map(wrap, outputs[:count]))
    if is_taped:
        values = [] if plan.passes_gradient else values
        node = OpNode(plan, list(edges.values()), values, outputs)
        if context.packing is not None:
            node.saved = context.packing.packed(values)
        elif context.region is not None:
            context.region.nodes.append(weakref.ref(node))
        for position in plan.differentiable:
            results[position]._edge = node, position
    return results


def _as_data(operand: Any) -> Value | Number:
    if type(operand) in (Value, float):
        return operand
    if isinstance(operand, np.generic):
        operand = operand.item()
    if isinstance(operand, (Value, bool)):
        return operand
    if isinstance(operand, int):
        if not -(2**63) <= operand < 2**63:
            raise OverflowError(f"{operand} does not fit in int64")
        return int(operand)
    if isinstance(operand, float):
        return float(operand)
    if isinstance(operand, complex):
        return complex(operand)
    raise TypeError(f"expected a tensor or a number, but got {type(operand).__name__}")


def run(
    op: Op, *values: Value | Number, place: Location | None = None, **static: Any
) -> list[Value]:
    """Record an op on values, off the tape and without a cut before it."""
    specs = [v.spec if isinstance(v, Value) else SCALAR_SPECS[type(v)] for v in values]
    plan = plan_for(op, tuple(static.items()), tuple(specs), (), place, (), context.exact_sizes)
    return record(plan.kernel, values)


def run_on_host(op: Op, *operands: np.ndarray | int, **static: Any) -> np.ndarray:
    """Evaluate an op at once with NumPy, past the queue. The result may be a view of an operand."""
    arrays = [np.asarray(operand) for operand in operands]
    specs = tuple([Spec(array.shape, array.dtype, CPU) for array in arrays])
    return plan_for(op, tuple(static.items()), specs, (), CPU).kernel.run_on_numpy(*arrays)[0]


def take_on_host(whole: np.ndarray, view: View | None) -> np.ndarray:
    """What a view shows of an array, as a NumPy view of it."""
    if view is None or not view.steps:
        return whole
    starts = [start.to_numpy() if isinstance(start, Value) else start for start in view.starts]
    return views.take(whole, *starts, steps=view.steps)


def value_of(tensor: TensorBase) -> Value:
    """The tensor's elements as they are now."""
    storage, view = tensor._storage, tensor._view
    if view is None and type(value := storage.value) is Value and context.capture is None:
        return value  # What `load` would give. Nearly every operand ends here.
    if view is None or not view.steps:
        return storage.load()
    if (buffer := storage.shared_buffer()) is not None:
        return host_value(take_on_host(buffer, view).copy())
    whole = storage.load()
    if view.taken is not None and view.taken[0]() is whole:
        return view.taken[1]
    # Slice integer host tensors eagerly, so that a bad index among them raises at the call. Do the
    # same for any view in a loader, where nothing is fused.
    is_eager = whole.spec.dtype.kind == "i" or context.executor == "numpy"
    if is_eager and is_materialized(whole) and context.capture is None:
        return host_value(compact(take_on_host(whole.to_numpy(), view)))
    return run(views.take, whole, *view.starts, steps=view.steps)[0]


def is_materialized(value: Value) -> bool:
    """Whether the elements can be read without cutting a queue or waiting for an accelerator."""
    return value.queue is None and value.spec.place == CPU


def read(tensor: TensorBase, for_every_rank: bool = False) -> np.ndarray:
    """The tensor's elements, running what they wait for. Neither keep nor change the array.

    A broadcast is read where it is, unless the elements decide a shape that every rank must know.
    """
    before_read()
    storage = tensor._storage
    if (buffer := storage.shared_buffer()) is not None:
        return take_on_host(buffer, tensor._view)
    if storage.value.spec.place == CPU:
        return take_on_host(storage.load().to_numpy(), tensor._view)
    value = value_of(tensor)
    if isinstance(place := value.spec.place, GlobalLayout):
        value.computed()  # Inside a Graph, this says why it cannot be read.
        if for_every_rank or not place.is_whole:
            value = resharded(value, everywhere(place))  # type: ignore[arg-type]
        elif not (place.is_here or isinstance(value, Shadowed)):
            raise RuntimeError(
                f"rank {world.RANK} cannot read a tensor that is broadcast on {place}. Read it on "
                "those ranks, or first call to_global(flow.placement.all(...)) on every rank."
            )
    return value.to_numpy()
