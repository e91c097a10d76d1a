"""A module that runs a traced graph."""

import inspect
from functools import reduce
from typing import Any

from ofjax._tensor import Tensor
from ofjax.fx.graph import Graph, Node, map_arg
from ofjax.nn.modules.module import Module
from ofjax.nn.parameter import Parameter


def _at(root: Any, path: str) -> Any:
    return reduce(getattr, path.split("."), root)


class GraphModule(Module):
    """Runs `graph`, with the very submodules and tensors of `root` that it names.

    It reads the graph at each call, so a change needs no `recompile`.
    """

    def __init__(self, root: Module, graph: Graph) -> None:
        super().__init__()
        self.graph, self.training = graph, root.training
        self._forward_pre_hooks.update(root._forward_pre_hooks)
        self._forward_hooks.update(root._forward_hooks)
        for node in graph.nodes:
            if node.op in ("call_module", "get_attr"):
                self._add(node.target, _at(root, node.target), root)

    def _add(self, path: str, member: Module | Tensor, root: Module | None = None) -> None:
        *parents, name = path.split(".")
        owner: Module = self
        for parent in parents:
            if owner._modules.get(parent) is None:
                owner._modules[parent] = Module()
            owner = owner.get_submodule(parent)
        if isinstance(member, Module | Parameter):
            setattr(owner, name, member)
        elif root is not None:
            hidden = root.get_submodule(".".join(parents))._non_persistent_buffers_set
            owner.register_buffer(name, member, persistent=name not in hidden)

    def add_submodule(self, target: str, m: Module) -> bool:
        """Put a module at a dotted path, for a node to call."""
        self._add(target, m)
        return True

    def recompile(self) -> None:
        """Check the graph after a change."""
        self.graph.lint()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        nodes, kind = self.graph.nodes, inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters = [
            inspect.Parameter(n.target, kind, default=(*n.args, inspect.Parameter.empty)[0])
            for n in nodes
            if n.op == "placeholder"
        ]
        given = inspect.Signature(parameters).bind(*args, **kwargs)
        given.apply_defaults()
        last_users = {source: node for node in nodes for source in node.all_input_nodes}
        results: dict[Node, Any] = {}
        for node in nodes:
            args, kwargs = map_arg((node.args, node.kwargs), results.__getitem__, Node)
            match node.op:
                case "placeholder":
                    results[node] = given.arguments[node.target]
                case "get_attr":
                    results[node] = _at(self, node.target)
                case "call_module":
                    results[node] = _at(self, node.target)(*args, **kwargs)
                case "call_function":
                    results[node] = node.target(*args, **kwargs)
                case "call_method":
                    results[node] = getattr(args[0], node.target)(*args[1:], **kwargs)
                case "output":
                    return args[0]
            for source in node.all_input_nodes:
                if last_users[source] is node:  # What nothing refers to takes no memory.
                    del results[source]
        return None
