"""What stands for a value while a model is traced."""

from __future__ import annotations

import dis
import operator
import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NoReturn

from ofjax._tensor import Tensor
from ofjax.core.context import context
from ofjax.fx.graph import Graph, Node, map_arg


class TraceError(ValueError):
    """The model needs a value that it does not have while it is traced."""


def recorded(graph: Graph, op: str, target: Any, args: tuple, kwargs: dict[str, Any]) -> Proxy:
    """Add a node, and return what stands for its result."""
    if graph._grad_mode not in (None, context.grad_enabled):
        raise TraceError(f"{target} runs under no_grad or enable_grad, which a graph cannot hold")
    if isinstance(kwargs.get("out"), Tensor):
        raise TraceError(f"{target} writes a traced value to a constant tensor, through out=")
    # The model may write to a constant later on.
    args, kwargs = map_arg((args, kwargs), lambda x: x if x.requires_grad else x.clone(), Tensor)
    return Proxy(graph.create_node(op, target, *map_arg((args, kwargs), lambda p: p.node, Proxy)))


def _operator(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    def method(self: Proxy, *others: Any) -> Proxy:
        operands = (*others, self) if is_reflected else (self, *others)
        return recorded(self._graph, "call_function", function, operands, {})

    return method


def _both(function: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(function), _operator(function, is_reflected=True)


class Proxy:
    """Each operation on it adds a node to the graph of its `node`."""

    def __init__(self, node: Node) -> None:
        self.node, self._graph = node, node.graph

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"a traced value has no attribute {name!r}")
        return _Attribute(self, name)

    def __iter__(self) -> Iterator[Proxy]:
        """Only an assignment such as `n, c = x.shape` says how many items there are."""
        caller = sys._getframe(1)
        for instruction in dis.get_instructions(caller.f_code):
            if instruction.offset == caller.f_lasti and instruction.opname == "UNPACK_SEQUENCE":
                return iter([self[position] for position in range(instruction.argval)])
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise TraceError(
            f"{self.node} has no value while the model is traced, so it cannot decide a branch, a "
            "loop or a length. Fix an argument with concrete_args, or make its module a leaf."
        )

    __bool__ = __len__ = __index__ = __int__ = __float__ = _refuse
    __hash__ = object.__hash__

    __add__, __radd__ = _both(operator.add)
    __sub__, __rsub__ = _both(operator.sub)
    __mul__, __rmul__ = _both(operator.mul)
    __truediv__, __rtruediv__ = _both(operator.truediv)
    __floordiv__, __rfloordiv__ = _both(operator.floordiv)
    __mod__, __rmod__ = _both(operator.mod)
    __pow__, __rpow__ = _both(operator.pow)
    __matmul__, __rmatmul__ = _both(operator.matmul)
    __and__, __rand__ = _both(operator.and_)
    __or__, __ror__ = _both(operator.or_)
    __xor__, __rxor__ = _both(operator.xor)
    __iadd__, __isub__ = _operator(operator.iadd), _operator(operator.isub)
    __imul__, __itruediv__ = _operator(operator.imul), _operator(operator.itruediv)
    __eq__, __ne__ = _operator(operator.eq), _operator(operator.ne)
    __lt__, __gt__ = _both(operator.lt)
    __le__, __ge__ = _both(operator.le)
    __neg__, __invert__ = _operator(operator.neg), _operator(operator.invert)
    __abs__ = _operator(operator.abs)
    __getitem__, __setitem__ = _operator(operator.getitem), _operator(operator.setitem)

    def __repr__(self) -> str:
        return f"Proxy({self.node})"


class _Attribute(Proxy):
    """It gets a node only if it is used as a value, and not called as a method."""

    def __init__(self, owner: Proxy, name: str) -> None:
        self._owner, self._name, self._graph = owner, name, owner._graph

    @cached_property
    def node(self) -> Node:  # type: ignore[override]
        return recorded(self._graph, "call_function", getattr, (self._owner, self._name), {}).node

    def __call__(self, *args: Any, **kwargs: Any) -> Proxy:
        return recorded(self._graph, "call_method", self._name, (self._owner, *args), kwargs)
