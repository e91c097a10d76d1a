"""Ops whose backward pass the user writes."""

from __future__ import annotations

import contextlib
import inspect
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, ClassVar

from ofjax._tensor import Tensor
from ofjax.core.autodiff.grad_mode import no_grad
from ofjax.core.autodiff.saved_tensor_hooks import Packed
from ofjax.core.autodiff.tape import CustomNode, Edge, released_error
from ofjax.core.context import context
from ofjax.core.dispatch.dispatcher import value_of
from ofjax.core.tensor.base import edge_of, wrap
from ofjax.core.tensor.mutation import assign
from ofjax.engine.value import Value, Zeros

_is_forward_mode = ContextVar("is_forward_mode", default=False)


@contextlib.contextmanager
def in_forward_mode() -> Iterator[None]:
    """Mark a backward pass whose seeds are zero, and which is recorded only to be transposed."""
    token = _is_forward_mode.set(True)
    try:
        yield
    finally:
        _is_forward_mode.reset(token)


class FunctionCtx:
    """What a Function's `forward` leaves for its `backward`. It takes any attribute.

    Attributes:
        needs_input_grad: For each argument, whether a gradient is wanted for it.
    """

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._to_save: Sequence[Tensor | None] = ()
        self._to_save_for_jvp: Sequence[Tensor | None] = ()
        self._non_differentiable: Sequence[Tensor] = ()
        self._dirty: Sequence[Tensor] = ()
        self._materializes_grads = True
        self._node: weakref.ref[_FunctionNode] | None = None

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `backward`, as they are when `forward` returns."""
        self._to_save = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `jvp`, which finds them in `saved_tensors`."""
        self._to_save_for_jvp = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Say that no gradient flows through these outputs."""
        self._non_differentiable = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Say that `forward` changed these arguments in place, and returns them."""
        self._dirty = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """Whether `backward` gets zeros, the default, or None for an output that was not used."""
        self._materializes_grads = value

    @property
    def saved_tensors(self) -> tuple[Tensor | None, ...]:
        """The tensors from `save_for_backward`, or inside `jvp` those from `save_for_forward`."""
        node = None if self._node is None else self._node()
        return tuple(self._to_save) if node is None else node.saved_tensors()


class _FunctionNode(CustomNode):
    __slots__ = ("_arguments", "_ctx", "_function", "_saved", "_shown", "_sources")

    def __init__(
        self,
        function: type[Function],
        ctx: FunctionCtx,
        args: tuple,
        edges: list,
        outputs: list[Tensor],
    ) -> None:
        super().__init__(edges, [output._spec for output in outputs])
        self._function, self._ctx = function, ctx
        self._arguments = [arg._spec if isinstance(arg, Tensor) else None for arg in args]
        # A saved output is kept by position: an edge to this node would be a reference cycle.
        positions = {id(output): i for i, output in enumerate(outputs) if output.dtype.is_inexact}
        for arg in args:
            if not _among(arg, ctx._dirty):  # Saved and returned as it is, it is still an input.
                positions.pop(id(arg), None)
        kept, self._shown = [*ctx._to_save, *ctx._to_save_for_jvp], slice(len(ctx._to_save))
        self._sources = [None if t is None else positions.get(id(t), edge_of(t)) for t in kept]
        values = [None if t is None else value_of(t) for t in kept]
        self._saved: list | Packed | None = (
            context.packing.packed(values) if context.packing else values
        )
        ctx._node, ctx._to_save, ctx._to_save_for_jvp = weakref.ref(self), (), ()

    def name(self) -> str:
        return f"{self._function.__name__}_backward"

    def release(self) -> None:
        self._saved = None

    def saved_tensors(self) -> tuple[Tensor | None, ...]:
        if self._saved is None:
            raise released_error(self)
        values = self._saved.restore()[0] if isinstance(self._saved, Packed) else self._saved
        pairs = list(zip(values, self._sources))[self._shown]
        return tuple(value and self._restore(value, source) for value, source in pairs)

    def _restore(self, value: Value, source: Edge | int | None) -> Tensor:
        return wrap(value, (self, source) if isinstance(source, int) else source)

    def backward(self, grads: list[Tensor | None]) -> Sequence[Tensor | None]:
        if _is_forward_mode.get() and self._function.jvp is not None:
            node = _TransposedJvp(self, grads)
            pairs = enumerate(zip(self.edges, node.results))
            return [edge and wrap(Zeros(spec), (node, i)) for i, (edge, spec) in pairs]
        given = [None if grad is None else grad.clone() for grad in grads]
        if self._ctx._materializes_grads:
            given = [wrap(Zeros(spec)) if g is None else g for g, spec in zip(given, self.results)]
        results = self._function.backward(self._ctx, *given)
        results = results if isinstance(results, tuple | list) else (results,)
        count = len(self.edges)
        if len(results) < count or any(extra is not None for extra in results[count:]):
            raise RuntimeError(
                f"{self._function.__name__}.backward returned {len(results)} gradients, "
                f"but forward took {count} arguments. Return None for those that have none."
            )
        if _is_forward_mode.get() and any(grad is not None and edge_of(grad) for grad in grads):
            self._require_differentiable(results)
        return results[:count]

    def _require_differentiable(self, results: Sequence[Tensor | None]) -> None:
        found = [x for x, edge in zip(results, self.edges) if edge and x is not None]
        if found and not any(map(edge_of, found)):
            raise RuntimeError(
                f"forward mode needs {self._function.__name__}.jvp, since the gradients from its "
                "backward are not on the tape. Define jvp, or write backward with ops on tensors."
            )

    def jvp(self, tangents: list[Tensor | None]) -> Sequence[Tensor | None]:
        """The tangent of each output tensor, given that of each argument."""
        assert self._function.jvp is not None
        if self._ctx._materializes_grads:
            pairs = zip(tangents, self._arguments)
            tangents = [wrap(Zeros(spec)) if spec and t is None else t for t, spec in pairs]
        usual, self._shown = self._shown, slice(self._shown.stop, None)
        try:
            results = self._function.jvp(self._ctx, *tangents)
        finally:
            self._shown = usual
        results = results if isinstance(results, tuple | list) else (results,)
        if len(results) != len(self.results):
            raise RuntimeError(
                f"{self._function.__name__}.jvp returned {len(results)} tangents, but forward "
                f"returned {len(self.results)} tensors"
            )
        return results


class _TransposedJvp(CustomNode):
    """Stands for a Function's backward pass, so that its own backward pass is the user's `jvp`."""

    __slots__ = ("_source",)

    def __init__(self, source: _FunctionNode, grads: list[Tensor | None]) -> None:
        edges = [None if grad is None else edge_of(grad) for grad in grads]
        super().__init__(edges, source._arguments)  # type: ignore[arg-type]
        self._source = source

    def name(self) -> str:
        return f"{self._source._function.__name__}_jvp"

    def backward(self, grads: list[Tensor | None]) -> Sequence[Tensor | None]:
        return self._source.jvp(grads)


class Function:
    """An op with a hand-written gradient. Define `forward` and `backward`, and call `apply`.

    With a `setup_context(ctx, inputs, output)`, `forward` takes no `ctx`. Forward mode uses
    `jvp(ctx, *tangents)` if there is one, and otherwise the transpose of `backward`.

    >>> class RoundStraightThrough(flow.autograd.Function):
    ...     @staticmethod
    ...     def forward(ctx, x):
    ...         return flow.round(x)
    ...     @staticmethod
    ...     def backward(ctx, grad):
    ...         return grad
    >>> x = flow.tensor([0.4, 0.6], requires_grad=True)
    >>> RoundStraightThrough.apply(x).sum().backward()
    >>> x.grad.tolist()
    [1.0, 1.0]
    """

    setup_context: ClassVar[Callable[[FunctionCtx, tuple, Any], None] | None] = None
    jvp: ClassVar[Callable[..., Any] | None] = None

    @staticmethod
    def forward(*args: Any) -> Any:
        """Compute a tensor, or a tuple that holds tensors. Nothing in here is recorded."""
        raise NotImplementedError("a Function must define forward")

    @staticmethod
    def backward(ctx: FunctionCtx, *grads: Any) -> Any:
        """Given a gradient for each output tensor, return one, or None, for each argument."""
        raise NotImplementedError("a Function must define backward")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and record `backward` on the tape. Keywords need a `setup_context`."""
        if cls.setup_context is not None:
            bound = inspect.signature(cls.forward).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        if kwargs:
            raise TypeError(f"{cls.__name__}.apply takes {list(kwargs)} only by position")
        is_taped = context.grad_enabled
        edges = [edge_of(arg) if is_taped and isinstance(arg, Tensor) else None for arg in args]
        ctx = FunctionCtx(tuple(edge is not None for edge in edges))
        with no_grad():
            if cls.setup_context is None:
                returned = cls.forward(ctx, *args)
            else:
                cls.setup_context(ctx, args, returned := cls.forward(*args))
        if not any(edges):
            return returned
        is_sequence = isinstance(returned, tuple | list)
        items = list(returned) if is_sequence else [returned]
        slots = [i for i, item in enumerate(items) if isinstance(item, Tensor)]
        node = _FunctionNode(cls, ctx, args, edges, [items[i] for i in slots])
        for position, i in enumerate(slots):
            output = items[i]
            is_constant = _among(output, ctx._non_differentiable) or not output.dtype.is_inexact
            result = wrap(value_of(output), None if is_constant else (node, position))
            items[i] = assign(output, result) if _among(output, ctx._dirty) else result
        ctx._dirty = ctx._non_differentiable = ()
        return tuple(items) if is_sequence else items[0]


def _among(tensor: Tensor, tensors: Sequence[Tensor]) -> bool:
    return any(tensor is other for other in tensors)
