"""Walks over arguments that are nested in plain tuples, lists and dicts."""

import itertools
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

from ofjax._tensor import Tensor


def _is_container(value: Any) -> bool:
    is_result = isinstance(value, tuple) and type(value).__module__.endswith(".return_types")
    return is_result or type(value) in (tuple, list, dict, OrderedDict)


def _children(value: Any) -> list[tuple[Any, Any]]:
    """Each with its key, which in a sequence is None."""
    if not _is_container(value):
        return []
    return list(value.items()) if isinstance(value, dict) else [(None, item) for item in value]


def _rebuilt(container: Any, items: list[Any]) -> Any:
    if isinstance(container, dict):
        return type(container)(zip(container, items))
    return getattr(container, "_make", type(container))(items)


class NamedArg:
    """A node of a named `ArgsTree`. The value of a container holds more of these."""

    def __init__(
        self, prefix: str = "", name: Any = None, global_index: int = 0, tensor_type: type = Tensor
    ) -> None:
        self._prefix, self._global_index, self._value = prefix, global_index, None
        self._name = str(global_index) if name is None else name

    def prefix(self) -> str:
        """The positions on the way to it, joined by dots."""
        return self._prefix

    def name(self) -> Any:
        """Its key in a dict, or else its `global_index` as text."""
        return self._name

    def global_index(self) -> int:
        """How many nodes come before it."""
        return self._global_index

    def value(self) -> Any:
        """What it stands for."""
        return self._value

    def set_value(self, value: Any) -> None:
        """Have it stand for something else."""
        self._value = value

    def is_leaf(self) -> bool:
        """Whether it is no container."""
        return not _is_container(self._value)

    def __repr__(self) -> str:
        return f"NamedArg({self._name!r}, {self._value!r})"


class ArgsTree:
    """Nested arguments. With `gen_name`, each node is seen as a `NamedArg`.

    >>> from oneflow.framework.args_tree import ArgsTree
    >>> ArgsTree((1, {"a": [2, None]})).map_leaf(str)
    ('1', {'a': ['2', 'None']})
    """

    def __init__(
        self,
        io_args: Any,
        gen_name: bool = False,
        root_prefix: str = "",
        root_name: str | None = None,
        tensor_type: type = Tensor,
    ) -> None:
        self._args, self._is_named = io_args, gen_name
        self._root = (
            _named(io_args, root_prefix, root_name, itertools.count()) if gen_name else io_args
        )

    def gen_name(self) -> bool:
        """Whether the nodes are named."""
        return self._is_named

    def iter_nodes(self) -> Iterator[Any]:
        """Every node, each container before what it holds."""
        return _nodes(self._root)

    def iter_named_nodes(self) -> Iterator[tuple[str, NamedArg]]:
        """Every node, with its prefix and its name joined."""
        if not self._is_named:
            raise RuntimeError("iter_named_nodes needs a tree that was made with gen_name=True")
        return ((f"{node.prefix()}_{node.name()}", node) for node in self.iter_nodes())

    def map_leaf(self, map_function: Callable[[Any], Any]) -> Any:
        """The arguments, with the function applied to each node that is no container."""
        return _mapped(map_function, self._root)

    def map_tuple_leaf(self, map_function: Callable[[Any], Any]) -> Any:
        """As `map_leaf`, but the function gets the leaves themselves, even in a named tree."""
        return _mapped(map_function, self._args)


def _named(value: Any, prefix: str, name: Any, numbers: Iterator[int]) -> NamedArg:
    node = NamedArg(prefix, name, next(numbers))
    children = [
        _named(child, f"{prefix}.{position}" if prefix else str(position), key, numbers)
        for position, (key, child) in enumerate(_children(value))
    ]
    node.set_value(_rebuilt(value, children) if children else value)
    return node


def _content(node: Any) -> Any:
    return node.value() if isinstance(node, NamedArg) else node


def _nodes(node: Any) -> Iterator[Any]:
    yield node
    for _, child in _children(_content(node)):
        yield from _nodes(child)


def _mapped(function: Callable[[Any], Any], node: Any) -> Any:
    if not _is_container(content := _content(node)):
        return function(node)
    return _rebuilt(content, [_mapped(function, child) for _, child in _children(content)])
