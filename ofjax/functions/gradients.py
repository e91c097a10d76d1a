"""A tensor's side of autograd: its flags, its gradient, its hooks, and starting a backward pass."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from ofjax.core.autodiff.backward import accumulate_gradients, compute_gradients
from ofjax.core.autodiff.row_gradients import RowGradient, rows_in
from ofjax.core.autodiff.tape import Edge, Node
from ofjax.core.context import context
from ofjax.core.dispatch.checks import guarded, is_suspect
from ofjax.core.dispatch.dispatcher import dispatch, run, value_of
from ofjax.core.hooks import RemovableHandle
from ofjax.core.tensor.base import TensorBase, alias, edge_of, geometry, is_leaf, make_view, wrap
from ofjax.core.tensor.mutation import write_all
from ofjax.engine.queue import LOCK
from ofjax.engine.value import Zeros
from ofjax.functions.global_tensors import placed
from ofjax_ops import pointwise, shape

if TYPE_CHECKING:
    from ofjax._tensor import Tensor

    Tensors = Tensor | Sequence[Tensor]
    Seeds = Tensor | Sequence[Tensor | None] | None


def requires_grad(input: Tensor) -> bool:
    """Whether `backward` computes a gradient for this tensor."""
    return edge_of(input) is not None


def requires_grad_(input: Tensor, requires_grad: bool = True) -> Tensor:
    """Say whether `backward` should compute a gradient for this leaf, and return it."""
    if bool(requires_grad) == (edge_of(input) is not None):
        return input
    if not requires_grad:
        if not is_leaf(input):
            raise RuntimeError(
                "requires_grad can be switched off only on a leaf tensor. Use detach() for a "
                "tensor that is the result of an op."
            )
        input._edge = None
        return input
    _require_inexact(input)
    if input._leaf is None:
        input._leaf = Node((), ())
        input._leaf.receivers[0] = weakref.ref(input)
    input._leaf.results = [input._spec]
    input._edge, input._origin = (input._leaf, 0), None
    return input


def _require_inexact(input: Tensor) -> None:
    if not input.dtype.is_inexact:
        raise RuntimeError(
            f"only Tensors of floating point can require gradients, but this is {input.dtype}"
        )


def grad_fn(input: Tensor) -> Node | None:
    """The tape's node for the op that made this tensor. A leaf has none."""
    return None if is_leaf(input) else _edge(input, "ask for the history of")[0]


def get_grad(input: Tensor) -> Tensor | None:
    """The sum of the gradients from all backward passes since it was last cleared."""
    return input._grad


def set_grad(input: Tensor, grad: Tensor | None) -> None:
    """Replace a tensor's gradient."""
    if grad is not None and (old := rows_in(input._grad)) and old.table and not rows_in(grad):
        return  # As in `p.grad = p.grad / n`. The stand-in's own gradient means nothing.
    if grad is not None:
        if not isinstance(grad, TensorBase):
            raise TypeError(f"grad must be a tensor or None, but got {type(grad).__name__}")
        if grad._shape == input._shape and grad._place.whole == input._place.whole:
            grad = placed(grad, input._place)
        if grad._spec is not input._spec:
            raise RuntimeError(
                f"a {grad._spec} on {grad._place} cannot be the gradient of "
                f"a {input._spec} on {input._place}"
            )
    if context.capture is not None:
        context.capture.set_grad_aside(input)
    input._grad = grad


def clear_grads(tensors: Iterable[Tensor], set_to_none: bool) -> None:
    """Drop the tensors' gradients, or fill them with zeros, which takes no memory."""
    if set_to_none or context.capture is not None:
        for tensor in tensors:
            set_grad(tensor, None)
        return
    grads = [detach_(tensor._grad) for tensor in tensors if tensor._grad is not None]
    write_all([(grad, Zeros(grad._spec)) for grad in grads if not cleared_rows(grad)])


def cleared_rows(grad: Tensor) -> bool:
    """Take all the rows from a gradient that began as a sparse one, and say whether it did."""
    if type(storage := grad._storage) is RowGradient and grad._view is None:
        storage.clear()
        return True
    return False


def detach(input: Tensor) -> Tensor:
    """A tensor that shares this one's elements, and is off the tape.

    >>> w = flow.ones(2, requires_grad=True)
    >>> w.detach().zero_().requires_grad, w.tolist()
    (False, [0.0, 0.0])
    """
    return alias(input._storage, input._view)


def detach_(input: Tensor) -> Tensor:
    """Take the tensor off the tape, in place."""
    input._edge = input._origin = None
    return input


def set_data(input: Tensor, source: Tensor) -> None:
    """Make the tensor share the elements of `source`, whose shape and dtype may differ."""
    if not isinstance(source, TensorBase):
        raise TypeError(f"data must be a tensor, but got {type(source).__name__}")
    if source._storage is input._storage and source._view is input._view:
        return
    if (sparse := rows_in(input)) and sparse.table:  # As in `set_grad`.
        return
    is_alike = source._spec is input._spec
    if context.capture is not None and input._storage not in context.capture.born:
        if not is_alike:
            raise RuntimeError(
                f"in a Graph's build, .data cannot change from {input._spec} to {source._spec}"
            )
        context.capture.note_rebinding(input)
        input._storage, input._view = source._storage, source._view
        return
    if edge_of(input) is not None:
        _require_inexact(source)
    with LOCK:
        if is_alike and source._view is None and is_suspect(source._storage.value):
            source._storage.value = guarded(source._storage.value, value_of(input))
    input._storage.rebindings += 1
    input._storage, input._view, input._origin = source._storage, source._view, None
    if not is_alike:
        input._grad = None
        if input._leaf is not None:
            input._leaf.results = [input._spec]


def _edge(input: Tensor, action: str) -> Edge:
    edge = edge_of(input)
    if edge is None:
        raise RuntimeError(
            f"cannot {action} a tensor that does not require grad and does not have a grad_fn. "
            "It was made under no_grad, in a Graph without an optimizer, or from tensors none of "
            "which require grad."
        )
    return edge


def retain_grad(input: Tensor) -> None:
    """Have `backward` fill in the `grad` of a tensor that is no leaf."""
    node, position = _edge(input, "retain the gradient of")
    node.receivers[position] = weakref.ref(input)


def register_hook(input: Tensor, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
    """Call `hook(grad)` when the tensor's gradient is known. What it returns replaces the gradient.

    >>> x = flow.ones(2, requires_grad=True)
    >>> handle = x.register_hook(lambda grad: grad * 10)
    >>> x.sum().backward()
    >>> x.grad.tolist()
    [10.0, 10.0]
    """
    node, position = _edge(input, "register a hook on")
    return RemovableHandle(node.hooks.setdefault(position, {}), hook)


def _listed(tensors: Seeds) -> list:
    return [tensors] if isinstance(tensors, TensorBase) else list(tensors or ())


def _seeds(outputs: Tensors, grads: Seeds) -> list[tuple[Edge, Tensor]]:
    tensors = _listed(outputs)
    given = _listed(grads) or [None] * len(tensors)
    if len(given) != len(tensors):
        raise RuntimeError(f"got {len(given)} gradients for {len(tensors)} tensors")
    seeds = []
    for tensor, grad in zip(tensors, given):
        edge = _edge(tensor, "differentiate")
        if grad is None:
            if math.prod(tensor._shape) != 1:
                raise RuntimeError(
                    "grad can be implicitly created only for scalar outputs, but this one has "
                    f"shape {tensor._shape}. Reduce it, or pass a gradient of that shape."
                )
            # Made from the tensor, so that all gradients depend on the checks that it depends on.
            grad = wrap(run(pointwise.overwrite, value_of(tensor), 1)[0])
        elif grad._shape != tensor._shape:
            raise RuntimeError(
                f"a tensor of shape {tensor._shape} cannot have a gradient of shape {grad._shape}"
            )
        seeds.append((edge, grad))
    return seeds


def backward(
    tensors: Tensors,
    grad_tensors: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> None:
    """Add the gradient of `tensors` to the `grad` of every leaf that they depend on.

    `grad_tensors` weighs their elements, and may be left out for scalars. `retain_graph` allows
    another pass; `create_graph` records this pass, so that it can be differentiated in turn.

    >>> x = flow.tensor([1.0, 2.0], requires_grad=True)
    >>> (x * x).sum().backward()
    >>> x.grad.tolist()
    [2.0, 4.0]
    """
    accumulate_gradients(_seeds(tensors, grad_tensors), retain_graph or create_graph, create_graph)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    allow_unused: bool = False,
    is_grads_batched: bool = False,
    *,
    only_inputs: bool = True,
) -> tuple[Tensor | None, ...]:
    """The gradient of `outputs` for each of `inputs`. Unlike `backward`, it changes no `grad`.

    With `is_grads_batched`, the first dimension of `grad_outputs`, and of the results, is a batch.

    >>> x = flow.tensor(3.0, requires_grad=True)
    >>> (slope,) = flow.autograd.grad(x**3, x, create_graph=True)
    >>> slope.item(), flow.autograd.grad(slope, x)[0].item()
    (27.0, 18.0)
    """
    if not only_inputs:
        raise ValueError("only_inputs=False is not supported: call backward() for the other leaves")
    if is_grads_batched:
        batch = zip(*_listed(grad_outputs), strict=True)
        rows = [grad(outputs, inputs, seeds, True, create_graph, allow_unused) for seeds in batch]
        return tuple(
            None if c[0] is None else dispatch(shape.stack, *c, axis=0) for c in zip(*rows)
        )
    targets = [_edge(input, "differentiate with respect to") for input in _listed(inputs)]
    seeds = _seeds(outputs, grad_outputs)
    grads = compute_gradients(seeds, targets, retain_graph or create_graph, create_graph)
    unused = [position for position, grad in enumerate(grads) if grad is None]
    if unused and not allow_unused:
        raise RuntimeError(
            f"the inputs at {unused} were not used to compute the outputs. "
            "Pass allow_unused=True to get None for them."
        )
    return tuple(grads)


def as_subclass(input: Tensor, cls: type[Tensor]) -> Tensor:
    """A view of the whole tensor, as an instance of a subclass. Ops on it give plain tensors."""
    result = object.__new__(cls)
    vars(result).update(vars(make_view(input, geometry(input))))
    return result
