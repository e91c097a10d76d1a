"""Runs a model on proxies.

ofjax's functions know nothing of proxies. So a copy of the model runs, whose code sees recording
stand-ins for the modules and functions among its globals. Nothing that is shared is changed.
"""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

from ofjax.core.context import context
from ofjax.core.generator import get_rng_state
from ofjax.functions.logic import equal
from ofjax.fx.graph import Graph, map_arg
from ofjax.fx.graph_module import GraphModule
from ofjax.fx.proxy import Proxy, TraceError, recorded
from ofjax.nn.modules.container import (
    ModuleDict,
    ModuleList,
    ParameterDict,
    ParameterList,
    Sequential,
)
from ofjax.nn.modules.module import Module

_CONTAINERS = Sequential, ModuleList, ModuleDict, ParameterList, ParameterDict
_RECORDED_PACKAGES = ("ofjax", "math")


def _is_recorded(item: Any) -> bool:
    name = item.__name__ if isinstance(item, ModuleType) else getattr(item, "__module__", None)
    return (name or "").partition(".")[0] in _RECORDED_PACKAGES


def _stand_in(item: Any) -> Any:
    if isinstance(item, ModuleType) and _is_recorded(item):
        return _Namespace(item)
    if inspect.isroutine(item) and _is_recorded(item):
        return partial(_call, item)
    if isinstance(item, FunctionType):
        parts = _Globals(item.__globals__), item.__name__, item.__defaults__, item.__closure__
        twin = FunctionType(item.__code__, *parts)
        twin.__kwdefaults__ = item.__kwdefaults__
        return twin
    return item


def _call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    proxies: list[Proxy] = []
    map_arg((args, kwargs), proxies.append, Proxy)
    if not proxies:
        return function(*args, **kwargs)
    return recorded(proxies[0]._graph, "call_function", function, args, kwargs)


class _Namespace:
    def __init__(self, module: ModuleType) -> None:
        self.__module = module

    def __getattr__(self, name: str) -> Any:
        return _stand_in(getattr(self.__module, name))


class _Globals(dict[str, Any]):
    def __init__(self, real: dict[str, Any]) -> None:
        super().__init__({name: item for name, item in real.items() if name.startswith("__")})
        self._real = real

    def __missing__(self, name: str) -> Any:
        return _stand_in(self._real[name])


class _Tensors(dict[str, Any]):
    """A module's parameters or buffers. Reading one adds a node."""

    def __init__(self, real: Mapping[str, Any], graph: Graph, prefix: str) -> None:
        super().__init__(real)
        self._graph, self._prefix = graph, prefix

    def __getitem__(self, name: str) -> Any:
        is_there = super().__getitem__(name) is not None
        return Proxy(self._graph.get_attr(self._prefix + name)) if is_there else None

    def items(self) -> Any:
        return [(name, self[name]) for name in self]


class Tracer:
    """Makes a `Graph` from a module. A subclass may choose other leaves."""

    def is_leaf_module(self, m: Module, module_qualified_name: str) -> bool:
        """Whether a submodule is one node, and is not looked into. ofjax's own layers are."""
        return _is_recorded(type(m)) and not isinstance(m, _CONTAINERS)

    def trace(
        self, root: Module | Callable[..., Any], concrete_args: Mapping[str, Any] | None = None
    ) -> Graph:
        """The calls that `root` makes. Its arguments are proxies, but for the `concrete_args`."""
        graph, arguments, fixed = Graph(), {}, concrete_args or {}
        signature = inspect.signature(root.forward if isinstance(root, Module) else root)
        for name, parameter in signature.parameters.items():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise TraceError(f"cannot trace a function that takes {parameter}")
            default = () if parameter.default is parameter.empty else (parameter.default,)
            proxy = Proxy(graph.create_node("placeholder", name, default))
            if name in fixed:
                graph.call_function(_require_fixed, (name, proxy.node, fixed[name]))
            arguments[name] = fixed.get(name, proxy)
        function = (
            self._twin(root, "", graph).forward if isinstance(root, Module) else _stand_in(root)
        )
        before, graph._grad_mode = get_rng_state(), context.grad_enabled
        try:
            result = function(**arguments)
        except TypeError as error:
            if "Proxy" not in str(error):
                raise
            raise TraceError(
                "a traced value has reached code that is not traced, such as a parent class's "
                "forward or an assignment to a buffer. Make that module a leaf, with a Tracer."
            ) from error
        graph._grad_mode = None
        if not equal(before, get_rng_state()):
            raise TraceError(
                "the model draws random numbers of a fixed shape, which would become constants. "
                "Call eval() first, or draw them like a traced tensor."
            )
        graph.output(map_arg(result, lambda proxy: proxy.node, Proxy))
        return graph

    def _twin(self, module: Module, path: str, graph: Graph) -> Module:
        twin, prefix = copy.copy(module), f"{path}." if path else ""
        own = vars(twin)
        own.update({name: _stand_in(item) for name, item in own.items()})
        for registry in ("_parameters", "_buffers"):
            own[registry] = _Tensors(own[registry], graph, prefix)
        own["_modules"] = {
            name: None if child is None else self._twin(child, prefix + name, graph)
            for name, child in module._modules.items()
        }
        if path and self.is_leaf_module(module, path):
            # The real module's hooks run when the graph does.
            own |= {"_forward_pre_hooks": {}, "_forward_hooks": {}, "_backward_hooks": {}}
            own["forward"] = lambda *args, **kwargs: recorded(
                graph, "call_module", path, args, kwargs
            )
            return twin
        for name in dir(type(module)):
            member = inspect.getattr_static(module, name)
            if isinstance(member, FunctionType) and not _is_recorded(member) and name not in own:
                own[name] = MethodType(_stand_in(member), twin)
        return twin


def _require_fixed(name: str, given: Any, fixed: Any) -> None:
    if given is not fixed and given != fixed:
        raise ValueError(f"the model was traced with {name}={fixed!r}, but got {given!r}")


def symbolic_trace(
    root: Module | Callable[..., Any], concrete_args: Mapping[str, Any] | None = None
) -> GraphModule:
    """A module that computes the same, from a `graph` of calls. It shares the model's layers.

    What Python decides is fixed: `self.training` in a functional call, for one. To `isinstance`, a
    traced value is no tensor.

    >>> traced = flow.fx.symbolic_trace(nn.Sequential(nn.Linear(2, 2), nn.ReLU()))
    >>> [node.op for node in traced.graph.nodes]
    ['placeholder', 'call_module', 'call_module', 'output']
    """
    graph = Tracer().trace(root, concrete_args)
    return GraphModule(root if isinstance(root, Module) else Module(), graph)
