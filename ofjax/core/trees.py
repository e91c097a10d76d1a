"""Nested containers of tensors, as JAX's pytrees.

Users' containers need more than JAX gives: a dict keeps its order, and dataclasses and subclasses
of dict, list and tuple are opened. Their classes are never registered with JAX, which would change
the user's own JAX code. Each instance is put in a `_Container` instead.
"""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import DictKey, GetAttrKey, SequenceKey


@jax.tree_util.register_pytree_with_keys_class
class _Container:
    """Flattens as its items and attributes, and unflattens to an object of the original class."""

    def __init__(self, original: Any) -> None:
        self._original = original

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], tuple]:
        original = self._original
        # In the usual dict with attribute access, the items are the attributes.
        is_own_namespace = getattr(original, "__dict__", None) is original
        attributes = {} if is_own_namespace else _attributes(original)
        children: list[tuple[Any, Any]] = [(GetAttrKey(n), x) for n, x in attributes.items()]
        if isinstance(original, dict):
            children += [(DictKey(key), item) for key, item in original.items()]
        elif isinstance(original, list | tuple):
            children += [(SequenceKey(i), item) for i, item in enumerate(original)]
        factory = original.default_factory if isinstance(original, defaultdict) else None
        keys = tuple(key for key, _ in children)
        # The keys' text tells 1 from True and 1.0.
        description = type(original), keys, repr(keys), factory, is_own_namespace
        return [(key, _with_containers_wrapped(child)) for key, child in children], description

    @staticmethod
    def tree_unflatten(description: tuple, children: Iterable[Any]) -> Any:
        kind, keys, _, factory, is_own_namespace = description
        pairs = list(zip(keys, children))
        items = [child for key, child in pairs if isinstance(key, SequenceKey)]
        # No method of the user's runs: it may want arguments, or do its work a second time.
        made = tuple.__new__(kind, items) if issubclass(kind, tuple) else kind.__new__(kind)
        if factory is not None:
            made.default_factory = factory
        if is_own_namespace:
            object.__setattr__(made, "__dict__", made)
        for key, child in pairs:
            if isinstance(key, GetAttrKey):
                object.__setattr__(made, key.name, child)
            elif isinstance(key, DictKey):
                (OrderedDict if isinstance(made, OrderedDict) else dict).__setitem__(
                    made, key.key, child
                )
            elif isinstance(made, list):
                list.append(made, child)
        return made


def _attributes(item: Any) -> dict[str, Any]:
    state = object.__getstate__(item)  # With slots, it is a pair of dicts.
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    return (in_dict or {}) | (in_slots or {})


def _needs_wrapping(item: Any) -> bool:
    kind = type(item)
    if kind in (dict, defaultdict, OrderedDict):
        return True
    if hasattr(kind, "n_sequence_fields"):  # Python's own records cannot be rebuilt from items.
        return False
    is_container = isinstance(item, dict | list | tuple) or hasattr(kind, "__dataclass_fields__")
    return is_container and not jax.tree_util.is_tree_node(kind)


def _with_containers_wrapped(tree: Any) -> Any:
    def wrapped(leaf: Any) -> Any:
        return _Container(leaf) if _needs_wrapping(leaf) else leaf

    return jax.tree.map(wrapped, tree, is_leaf=_needs_wrapping)


class Constant:
    """A leaf that is no datum. Numbers are compared bit for bit: 1 is not 1.0, and NaN is NaN."""

    def __init__(self, value: Any) -> None:
        is_inexact = isinstance(value, float | complex | np.inexact)
        self.value = value
        self._key = type(value), np.asarray(value).tobytes() if is_inexact else value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


class Frame(NamedTuple):
    """A tree without its data. It is hashable if its other leaves are.

    Attributes:
        leaves: None for each datum, and any other leaf as a `Constant`.
    """

    structure: Any
    leaves: tuple[Constant | None, ...]

    def filled(self, data: Iterable[Any]) -> Any:
        """The tree again, with other data."""
        remaining = iter(data)
        return self.structure.unflatten([x.value if x else next(remaining) for x in self.leaves])


def split(tree: Any, data_types: Any) -> tuple[Frame, list[Any]]:
    """The frame of a tree, and those of its leaves that are instances of `data_types`."""
    leaves, structure = jax.tree.flatten(_with_containers_wrapped(tree))
    others = [None if isinstance(x, data_types) else Constant(x) for x in leaves]
    return Frame(structure, tuple(others)), [x for x, other in zip(leaves, others) if not other]


def leaves(tree: Any, name: str = "") -> list[tuple[str, Any]]:
    """Each leaf, None included, with the path that leads to it from `name`."""
    return [(name + jax.tree_util.keystr(path), leaf) for path, leaf in _by_path(tree)]


def _by_path(tree: Any) -> list[tuple[tuple, Any]]:
    return jax.tree.leaves_with_path(_with_containers_wrapped(tree), is_leaf=lambda x: x is None)


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """A tree like this one, with the function applied to each leaf but None."""
    return jax.tree.map(function, _with_containers_wrapped(tree))


def spread(prefix: Any, tree: Any) -> list[Any]:
    """For each leaf of `tree` but None, the leaf of `prefix` at its place or above it.

    Raises a `LookupError` with the path at which the two do not fit.
    """
    given, used, found = dict(_by_path(prefix)), set(), []
    for path, leaf in _by_path(tree):
        above = next((path[:n] for n in range(len(path) + 1) if path[:n] in given), None)
        if above is None:
            raise LookupError(jax.tree_util.keystr(path))
        used.add(above)
        found += [] if leaf is None else [given[above]]
    # An empty container has no leaf that could have used its entry.
    empty = jax.tree.leaves_with_path(_with_containers_wrapped(tree), is_leaf=_has_no_leaves)
    used.update(path[:n] for path, _ in empty for n in range(len(path) + 1))
    if unused := [path for path in given if path not in used]:
        raise LookupError(jax.tree_util.keystr(unused[0]))
    return found


def _has_no_leaves(tree: Any) -> bool:
    return not jax.tree.leaves(tree)
