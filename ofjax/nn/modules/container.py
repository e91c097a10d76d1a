"""Modules that hold other modules, or parameters, like a list or a dict."""

from __future__ import annotations

import operator
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, ClassVar, Self

from ofjax._tensor import Tensor
from ofjax.core.dispatch.overlap import overlapped
from ofjax.nn.modules.module import Module
from ofjax.nn.parameter import Parameter


class _Container(Module):
    _registry: ClassVar[str] = "_modules"

    @property
    def _members(self) -> dict[str, Any]:
        return self.__dict__[self._registry]

    def _put(self, name: str, member: Any) -> None:
        if self._registry == "_modules":
            self.add_module(name, member)
        else:
            is_plain = isinstance(member, Tensor) and not isinstance(member, Parameter)
            self.register_parameter(name, Parameter(member) if is_plain else member)

    def __len__(self) -> int:
        return len(self._members)

    def extra_repr(self) -> str:
        return "\n".join(
            f"({name}): Parameter containing: "
            f"[<class 'oneflow.nn.Parameter'> of size {'x'.join(map(str, parameter.shape))}]"
            for name, parameter in self.named_parameters(recurse=False)
        )


class _List(_Container):
    def __iter__(self) -> Iterator[Any]:
        return overlapped(self._members.values())

    def _name_at(self, index: int) -> str:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} items")
        return list(self._members)[index]

    def _renumber(self, members: list[Any]) -> None:
        self._members.clear()
        self.extend(members)

    def _slice(self, names: list[str]) -> Any:
        kind = ModuleList if self._registry == "_modules" else ParameterList
        return kind(self._members[name] for name in names)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._slice(list(self._members)[index])
        return self._members[self._name_at(index)]

    def __setitem__(self, index: int, member: Any) -> None:
        self._put(self._name_at(index), member)

    def __delitem__(self, index: int | slice) -> None:
        names = list(self._members)[index] if isinstance(index, slice) else [self._name_at(index)]
        for name in names:
            del self._members[name]
        if all(name.isdigit() for name in self._members):
            self._renumber(list(self))

    def __iadd__(self, members: Iterable[Any]) -> Self:
        return self.extend(members)

    def append(self, member: Any) -> Self:
        """Add an item at the end."""
        number = len(self)
        while str(number) in self._members:  # A slice of a Sequential keeps its names.
            number += 1
        self._put(str(number), member)
        return self

    def extend(self, members: Iterable[Any]) -> Self:
        """Add items at the end."""
        for member in list(members):
            self.append(member)
        return self

    def insert(self, index: int, member: Any) -> Self:
        """Add an item before `index`, and number all the items anew."""
        *members, added = self.append(member)
        members.insert(index, added)
        self._renumber(members)
        return self

    def pop(self, index: int = -1) -> Any:
        """Remove an item, and return it."""
        member = self[index]
        del self[index]
        return member


class _Dict(_Container):
    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __contains__(self, key: str) -> bool:
        return key in self._members

    def __getitem__(self, key: str) -> Any:
        return self._members[key]

    def __setitem__(self, key: str, member: Any) -> None:
        self._put(key, member)

    def __delitem__(self, key: str) -> None:
        del self._members[key]

    def keys(self) -> KeysView[str]:
        """The names."""
        return self._members.keys()

    def values(self) -> ValuesView[Any]:
        """The items."""
        return self._members.values()

    def items(self) -> ItemsView[str, Any]:
        """The names with their items."""
        return self._members.items()

    def update(self, members: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        """Add or replace items, from a mapping or from pairs."""
        for key, member in dict(members).items():
            self[key] = member

    def pop(self, key: str) -> Any:
        """Remove an item, and return it."""
        return self._members.pop(key)

    def clear(self) -> None:
        """Remove all the items."""
        self._members.clear()


class Sequential(_List):
    """Modules that run one after the other. Give them in order, or as one dict with their names.

    >>> net = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2))
    >>> net(flow.ones(5, 3)).shape, len(net[:2])
    (oneflow.Size([5, 2]), 2)
    """

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            for name, module in modules[0].items():
                self.add_module(name, module)
        else:
            self.extend(modules)

    def _slice(self, names: list[str]) -> Sequential:
        return Sequential({name: self._members[name] for name in names})

    def __add__(self, other: Sequential) -> Sequential:
        return Sequential(*self, *other)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleList(_List):
    """A list whose modules are registered."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])


class ParameterList(_List):
    """A list whose parameters are registered."""

    _registry = "_parameters"

    def __init__(self, parameters: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        self.extend(() if parameters is None else parameters)


class ModuleDict(_Dict):
    """A dict whose modules are registered."""

    def __init__(self, modules: Mapping[str, Module] | None = None) -> None:
        super().__init__()
        self.update(modules or {})


class ParameterDict(_Dict):
    """A dict whose parameters are registered."""

    _registry = "_parameters"

    def __init__(self, parameters: Mapping[str, Tensor] | None = None) -> None:
        super().__init__()
        self.update(parameters or {})

    def get(self, key: str, default: Any = None) -> Any:
        """The parameter of that name, or `default`."""
        return self._members.get(key, default)
