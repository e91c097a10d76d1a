"""The calls of a traced model."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any


def map_arg(nest: Any, function: Callable[[Any], Any], kind: type) -> Any:
    """Nested containers and slices, with the function applied to each item of one class."""
    if isinstance(nest, kind):
        return function(nest)
    if isinstance(nest, slice):
        return slice(*map_arg((nest.start, nest.stop, nest.step), function, kind))
    if isinstance(nest, dict):
        return type(nest)({key: map_arg(item, function, kind) for key, item in nest.items()})
    if isinstance(nest, list | tuple):
        return getattr(nest, "_make", type(nest))([map_arg(x, function, kind) for x in nest])
    return nest


class Node:
    """One step of a `Graph`. Its `args` and `kwargs` hold the nodes whose results it takes.

    Attributes:
        op: "placeholder", "get_attr", "call_module", "call_function", "call_method" or "output".
        target: The function, or the name of the argument, attribute, module or method.
        meta: Free for the user's notes.
    """

    def __init__(
        self, graph: Graph, name: str, op: str, target: Any, args: tuple, kwargs: dict[str, Any]
    ) -> None:
        self.graph, self.name, self.op, self.target = graph, name, op, target
        self.args, self.kwargs = args, kwargs
        self.meta: dict[str, Any] = {}

    @property
    def all_input_nodes(self) -> list[Node]:
        """The nodes that it takes."""
        found: list[Node] = []
        map_arg((self.args, self.kwargs), found.append, Node)
        return list(dict.fromkeys(found))

    @property
    def users(self) -> dict[Node, None]:
        """The nodes that take it."""
        return {node: None for node in self.graph.nodes if self in node.all_input_nodes}

    def replace_input_with(self, old_input: Node, new_input: Node) -> None:
        """Take one node in the place of another."""
        self.args, self.kwargs = map_arg(
            (self.args, self.kwargs), lambda node: new_input if node is old_input else node, Node
        )

    def replace_all_uses_with(self, replace_with: Node) -> list[Node]:
        """Give another node to all that take this one, and return those."""
        users = list(self.users)
        for user in users:
            user.replace_input_with(self, replace_with)
        return users

    def __repr__(self) -> str:
        return self.name


class Graph:
    """Nodes, in the order in which they run."""

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._names: set[str] = set()
        self._grad_mode: bool | None = None  # While it is traced, the caller's.
        self._next: Node | None = None  # New nodes go before this one, or else at the end.

    @property
    def nodes(self) -> list[Node]:
        """A copy of the list, so that a loop over it may add and erase nodes."""
        return list(self._nodes)

    def create_node(
        self, op: str, target: Any, args: tuple = (), kwargs: dict[str, Any] | None = None
    ) -> Node:
        """Add a node of any kind."""
        name = stem = re.sub(r"\W", "_", getattr(target, "__name__", str(target)).strip("*"))
        count = 0
        while name in self._names:
            name = f"{stem}_{(count := count + 1)}"
        self._names.add(name)
        node = Node(self, name, op, target, tuple(args), dict(kwargs or {}))
        self._nodes.insert(self._nodes.index(self._next) if self._next else len(self._nodes), node)
        return node

    def call_module(self, module_name: str, args: tuple = (), kwargs: dict | None = None) -> Node:
        """Add a call of the submodule at a dotted path."""
        return self.create_node("call_module", module_name, args, kwargs)

    def call_function(
        self, the_function: Callable, args: tuple = (), kwargs: dict | None = None
    ) -> Node:
        """Add a call of a function."""
        return self.create_node("call_function", the_function, args, kwargs)

    def call_method(self, method_name: str, args: tuple = (), kwargs: dict | None = None) -> Node:
        """Add a call of a method of the first argument."""
        return self.create_node("call_method", method_name, args, kwargs)

    def get_attr(self, qualified_name: str) -> Node:
        """Add a read of the parameter or buffer at a dotted path."""
        return self.create_node("get_attr", qualified_name)

    def output(self, result: Any) -> Node:
        """Add the return."""
        return self.create_node("output", "output", (result,))

    @contextlib.contextmanager
    def inserting_before(self, node: Node | None) -> Iterator[None]:
        """Inside this, new nodes go before a node."""
        outer, self._next = self._next, node
        try:
            yield
        finally:
            self._next = outer

    def inserting_after(self, node: Node) -> contextlib.AbstractContextManager[None]:
        """Inside this, new nodes go after a node."""
        return self.inserting_before([*self._nodes, None][self._nodes.index(node) + 1])

    def erase_node(self, to_erase: Node) -> None:
        """Take out a node that no other one takes."""
        if users := list(to_erase.users):
            raise RuntimeError(f"{to_erase} cannot be erased, as it is used by {users}")
        position = self._nodes.index(to_erase)
        if self._next is to_erase:
            self._next = [*self._nodes, None][position + 1]
        del self._nodes[position]

    def lint(self) -> None:
        """Make sure that each node comes after those that it takes."""
        seen: set[Node] = set()
        for node in self._nodes:
            if early := [each for each in node.all_input_nodes if each not in seen]:
                raise RuntimeError(f"{node} uses {early}, which do not come before it")
            seen.add(node)

    def print_tabular(self) -> None:
        """Print a row for each node."""
        print(self)

    def __str__(self) -> str:
        rows = [
            [n.op, n.name, getattr(n.target, "__name__", n.target), repr(n.args), repr(n.kwargs)]
            for n in self._nodes
        ]
        widths = [max(map(len, column)) for column in zip(*rows)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
