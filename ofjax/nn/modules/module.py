"""The base class of all layers and models."""

from __future__ import annotations

import contextlib
import textwrap
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple, Self

import numpy as np

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.autodiff.grad_mode import is_grad_enabled, no_grad
from ofjax.core.autodiff.row_gradients import RowGradient, rows_in
from ofjax.core.device import DeviceLike
from ofjax.core.dispatch.dispatcher import read
from ofjax.core.hooks import RemovableHandle
from ofjax.core.placement import Placement, SbpLike
from ofjax.core.staging.capture import refuse_carry
from ofjax.core.tensor.base import alias
from ofjax.functions.conversion import parse_destination
from ofjax.functions.creation import zeros_like
from ofjax.functions.global_tensors import to_consistent
from ofjax.functions.gradients import clear_grads
from ofjax.functions.keywords import keywords
from ofjax.nn.modules.backward_hooks import BackwardHookCall
from ofjax.nn.parameter import Parameter

_REGISTRIES = ("_parameters", "_buffers", "_modules")


class IncompatibleKeys(NamedTuple):
    """The keys that a module has and a state dict lacks, and the reverse."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class Module:
    """A layer or a model: parameters, buffers and submodules as attributes, and a `forward`.

    >>> class Scale(nn.Module):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.factor = nn.Parameter(flow.tensor(2.0))
    ...     def forward(self, x):
    ...         return x * self.factor
    >>> Scale()(flow.ones(2)).tolist(), list(Scale().state_dict())
    ([2.0, 2.0], ['factor'])
    """

    training: bool

    def __init__(self) -> None:
        self._parameters: dict[str, Parameter | None] = {}
        self._buffers: dict[str, Tensor | None] = {}
        self._modules: dict[str, Module | None] = {}
        self._non_persistent_buffers_set: set[str] = set()
        self._forward_pre_hooks: dict[int, Callable] = {}
        self._forward_hooks: dict[int, Callable] = {}
        self._backward_hooks: dict[int, Callable] = {}
        self._state_dict_pre_hooks: dict[int, Callable] = {}
        self._state_dict_hooks: dict[int, Callable] = {}
        self._load_state_dict_pre_hooks: dict[int, Callable] = {}
        self.training = True

    # Calling.

    forward: Callable[..., Any]

    def forward(self, *args: Any, **kwargs: Any) -> Any:  # type: ignore[no-redef]
        """The computation. Call the module itself, so that its hooks run too."""
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not (self._forward_pre_hooks or self._forward_hooks or self._backward_hooks):
            return self.forward(*args, **kwargs)
        for hook in list(self._forward_pre_hooks.values()):
            if (changed := hook(self, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        watch = None
        if self._backward_hooks and is_grad_enabled():
            watch = BackwardHookCall(self, list(self._backward_hooks.values()))
            args = watch.inputs(args)
        result = self.forward(*args, **kwargs)
        for hook in list(self._forward_hooks.values()):
            if (changed := hook(self, args, result)) is not None:
                result = changed
        return result if watch is None else watch.outputs(result)

    def register_forward_pre_hook(self, hook: Callable) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. What it returns replaces the arguments."""
        return RemovableHandle(self._forward_pre_hooks, hook)

    def register_forward_hook(self, hook: Callable) -> RemovableHandle:
        """Call `hook(module, args, result)` after `forward`. It may return a new result."""
        return RemovableHandle(self._forward_hooks, hook)

    def register_full_backward_hook(self, hook: Callable) -> RemovableHandle:
        """Call `hook(module, input_grads, output_grads)` in each backward pass through the module.

        What it returns replaces the gradients of the positional arguments.
        """
        return RemovableHandle(self._backward_hooks, hook)

    register_backward_hook = register_full_backward_hook

    # Attributes.

    def __getattr__(self, name: str) -> Any:
        for registry in _REGISTRIES:
            if name in (members := self.__dict__.get(registry, ())):
                return members[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        own = self.__dict__
        if isinstance(value, Tensor) and isinstance(old := getattr(self, name, None), Tensor):
            refuse_carry(name, old, value)
        if isinstance(value, Parameter) or name in own.get("_parameters", ()):
            self._register("_parameters", Parameter, name, value)
        elif isinstance(value, Module) or name in own.get("_modules", ()):
            self._register("_modules", Module, name, value)
        elif name in own.get("_buffers", ()):
            self._register("_buffers", Tensor, name, value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if not hasattr(self, name):
            raise AttributeError(name)
        self._forget(name)

    def __dir__(self) -> list[str]:
        names = {*super().__dir__(), *self._parameters, *self._buffers, *self._modules}
        return sorted(name for name in names if name.isidentifier())

    def _forget(self, name: str, but_in: str = "") -> None:
        self.__dict__.pop(name, None)
        for registry in _REGISTRIES:
            if registry != but_in:
                self.__dict__[registry].pop(name, None)

    def _register(self, registry: str, kind: type, name: str, member: Any) -> None:
        if "_modules" not in self.__dict__:
            raise AttributeError(f"cannot assign {name!r} before Module.__init__() has been called")
        if member is not None and not isinstance(member, kind):
            raise TypeError(
                f"{name!r} must be a {kind.__name__} or None, but got {type(member).__name__}"
            )
        if not name or "." in name:
            raise KeyError(f"a name must not be empty or contain '.', but got {name!r}")
        self._forget(name, but_in=registry)
        self.__dict__[registry][name] = member

    def _register_new(self, registry: str, kind: type, name: str, member: Any) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a name must be a string, but got {name!r}")
        if hasattr(self, name) and name not in self.__dict__.get(registry, ()):
            raise KeyError(f"attribute {name!r} already exists")
        self._register(registry, kind, name, member)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None keeps the name for one."""
        self._register_new("_parameters", Parameter, name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is not trained. A persistent one is part of the state dict."""
        self._register_new("_buffers", Tensor, name, tensor)
        self._non_persistent_buffers_set.discard(name)
        if not persistent:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a submodule."""
        self._register_new("_modules", Module, name, module)

    register_module = add_module

    def get_submodule(self, target: str) -> Module:
        """The submodule at a dotted path, such as "blocks.0.norm"."""
        return self._get_member(target, Module) if target else self

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        return self._get_member(target, Parameter)

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        return self._get_member(target, Tensor)

    def _get_member(self, target: str, kind: type) -> Any:
        path, _, name = target.rpartition(".")
        member = getattr(self.get_submodule(path), name)
        if not isinstance(member, kind):
            raise AttributeError(f"{target!r} is a {type(member).__name__}, not a {kind.__name__}")
        return member

    # Traversal. What is shared comes up once, under its first name.

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = ""
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, parents first, with their dotted paths."""
        memo = set() if memo is None else memo
        if self not in memo:
            memo.add(self)
            yield prefix, self
            for name, child in self.named_children():
                yield from child.named_modules(memo, _joined(prefix, name))

    def modules(self) -> Iterator[Module]:
        """This module and all below it, parents first."""
        return (module for _, module in self.named_modules())

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The direct submodules, with their names."""
        return self._named_members("_modules", "", recurse=False)

    def children(self) -> Iterator[Module]:
        """The direct submodules."""
        return (module for _, module in self.named_children())

    def named_parameters(
        self, prefix: str = "", recurse: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters, with their dotted paths. Without `recurse`, only this module's own."""
        return self._named_members("_parameters", prefix, recurse)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters, as an optimizer takes them."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Tensor]]:
        """The buffers, with their dotted paths. Without `recurse`, only this module's own."""
        return self._named_members("_buffers", prefix, recurse)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def _named_members(
        self, registry: str, prefix: str, recurse: bool
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        for path, module in self.named_modules(prefix=prefix) if recurse else [(prefix, self)]:
            for name, member in list(module.__dict__[registry].items()):
                if member is not None and id(member) not in seen:
                    seen.add(id(member))
                    yield _joined(path, name), member

    def apply(self, fn: Callable[[Module], Any]) -> Self:
        """Call `fn` on every module below this one, children first, and then on this one."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Training.

    def train(self, mode: bool = True) -> Self:
        """Put this module and all below it in training mode, or out of it."""
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """Leave training mode: dropout stops, and BatchNorm uses its running statistics."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Unfreeze, or freeze, every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = False) -> None:
        """Fill each parameter's gradient with zeros, or drop it."""
        clear_grads(self.parameters(), set_to_none)

    # Dtypes and devices. Parameters stay the same objects, so an optimizer keeps working.

    @no_grad()
    def _apply(self, fn: Callable[[Tensor], Tensor]) -> Self:
        for child in self.children():
            child._apply(fn)
        for tensor in (*self.parameters(recurse=False), *self.buffers(recurse=False)):
            grad, tensor.data = tensor.grad, fn(tensor)
            if (sparse := rows_in(grad)) and sparse.table:
                tensor._grad = alias(RowGradient(tensor._spec, sparse.parts or [], sparse.table))
            elif grad is not None:
                tensor.grad = fn(grad)
        return self

    @keywords("memory_format")
    def to(
        self,
        *destination: Any,
        dtype: dtypes.DType | None = None,
        device: DeviceLike | None = None,
        non_blocking: bool = False,
    ) -> Any:
        """Move the parameters and buffers to a device, and convert the floating ones to a dtype.

        In a Graph, `to(nn.graph.GraphModule)` gives the module's settings there, and
        `to(nn.Module)` the module itself.
        """
        match destination:
            case [type() as role] if issubclass(role, Module):
                return self
            case [type() as role] if hasattr(role, "of_module"):
                return role.of_module(self)
        dtype, device = parse_destination(destination, dtype, device)
        if dtype is not None and not dtype.is_floating_point:
            raise TypeError(
                f"a module can only be converted to a floating-point dtype, not {dtype}"
            )
        return self._apply(lambda t: t.to(device, dtype if t.is_floating_point() else None))

    def to_global(self, placement: Placement | None = None, sbp: SbpLike | None = None) -> Self:
        """`Tensor.to_global` for each parameter and buffer."""
        return self._apply(lambda tensor: tensor.to_global(placement, sbp))

    def to_local(self) -> Self:
        """Replace each global parameter and buffer with what this rank holds of it."""
        return self._apply(
            lambda tensor: tensor.to_local(copy=True) if tensor.is_global else tensor
        )

    to_consistent = to_consistent

    def to_empty(self, *, device: DeviceLike) -> Self:
        """Move the parameters and buffers to a device without their values, to be filled later."""
        return self._apply(lambda tensor: zeros_like(tensor, device=device))

    def to_memory_format(self, memory_format: Any) -> Self:
        """A hint without effect: ofjax picks the order in memory."""
        return self

    def make_contiguous_params_group(self) -> None:
        """A hint without effect: an update is one program, however the parameters lie."""

    def cpu(self) -> Self:
        """Move to the CPU."""
        return self.to(device="cpu")

    def cuda(self, device: DeviceLike | None = None) -> Self:
        """Move to a GPU."""
        return self._apply(lambda tensor: tensor.cuda(device))

    def half(self) -> Self:
        """Convert to float16."""
        return self.to(dtypes.float16)

    def bfloat16(self) -> Self:
        """Convert to bfloat16."""
        return self.to(dtypes.bfloat16)

    def float(self) -> Self:
        """Convert to float32."""
        return self.to(dtypes.float32)

    def double(self) -> Self:
        """Convert to float64."""
        return self.to(dtypes.float64)

    # State dicts.

    def state_dict(
        self, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """The parameters and persistent buffers by dotted path: as in OneFlow, the very tensors."""
        destination = OrderedDict() if destination is None else destination
        for hook in list(self._state_dict_pre_hooks.values()):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination, f"{prefix}{name}.", keep_vars)
        for hook in list(self._state_dict_hooks.values()):
            if (changed := hook(self, destination, prefix, {})) is not None:
                destination = changed
        return destination

    def _own_state(self) -> dict[str, Tensor]:
        members = {**self._parameters, **self._buffers}
        hidden = self._non_persistent_buffers_set & self._buffers.keys()
        return {name: t for name, t in members.items() if t is not None and name not in hidden}

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        destination.update((prefix + name, tensor) for name, tensor in self._own_state().items())

    @no_grad()
    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> IncompatibleKeys:
        """Copy tensors or NumPy arrays into the parameters and buffers. On an error, none changes.

        With `strict`, the keys must be exactly those of `state_dict()`.
        """
        keys, errors = IncompatibleKeys([], []), list[str]()
        # A source that is part of this module could be overwritten before its turn.
        own = {tensor._storage for tensor in (*self.parameters(), *self.buffers())}
        state = {
            key: item.clone() if isinstance(item, Tensor) and item._storage in own else item
            for key, item in state_dict.items()
        }
        with all_or_nothing([self]):
            self._load_recursively(state, "", keys, errors)
            for kind, names in zip(("Missing", "Unexpected"), keys):
                if strict and names:
                    quoted = ", ".join(f'"{name}"' for name in names)
                    errors.append(f"{kind} key(s) in state_dict: {quoted}.")
            if errors:
                heading = f"Error(s) in loading state_dict for {type(self).__name__}:"
                raise RuntimeError("\n\t".join([heading, *errors]))
        return keys

    def _load_recursively(
        self, state: dict[str, Any], prefix: str, keys: IncompatibleKeys, errors: list[str]
    ) -> None:
        self._load_from_state_dict(state, prefix, {}, True, *keys, errors)
        # Each child sees only its own keys, or a deep model would take quadratic time.
        by_child: dict[str, dict[str, Any]] = {name: {} for name in self._modules}
        for key, value in state.items():
            by_child.get(key.removeprefix(prefix).split(".")[0], {})[key] = value
        for name, child in self._modules.items():
            if child is not None:
                child._load_recursively(by_child[name], f"{prefix}{name}.", keys, errors)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Load this module's own tensors. Subclasses override it to read older layouts."""
        for hook in list(self._load_state_dict_pre_hooks.values()):
            hook(
                state_dict,
                prefix,
                local_metadata,
                strict,
                missing_keys,
                unexpected_keys,
                error_msgs,
            )
        own = self._own_state()
        for name, tensor in own.items():
            key = prefix + name
            if key not in state_dict:
                missing_keys.append(key)
            elif not isinstance(source := state_dict[key], Tensor | np.ndarray | np.generic):
                error_msgs.append(
                    f"{key} must be a tensor or an array, not {type(source).__name__}."
                )
            elif tuple(source.shape) != tensor._shape:
                error_msgs.append(
                    f"size mismatch for {key}: the state dict has shape {tuple(source.shape)}, "
                    f"and the model {tensor._shape}."
                )
            elif tensor.is_meta and not getattr(source, "is_meta", False):
                error_msgs.append(f"{key} is on the meta device: call to_empty(device=...) first.")
            else:
                tensor.copy_(as_source_for(tensor, source))
        for key in state_dict:
            name, dot, _ = key.removeprefix(prefix).partition(".")
            if key.startswith(prefix) and (
                self._modules.get(name) is None if dot else name not in own
            ):
                unexpected_keys.append(key)

    def register_state_dict_pre_hook(self, hook: Callable) -> RemovableHandle:
        """Call `hook(module, prefix, keep_vars)` before this module's state is collected."""
        return RemovableHandle(self._state_dict_pre_hooks, hook)

    def _register_state_dict_hook(self, hook: Callable) -> RemovableHandle:
        return RemovableHandle(self._state_dict_hooks, hook)

    def _register_load_state_dict_pre_hook(self, hook: Callable) -> RemovableHandle:
        return RemovableHandle(self._load_state_dict_pre_hooks, hook)

    # Printing.

    def extra_repr(self) -> str:
        """The settings to show between the parentheses of the module's `repr`."""
        return ""

    def _get_name(self) -> str:
        return type(self).__name__

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        if len(lines) <= 1 and not self._modules:
            return f"{self._get_name()}({''.join(lines)})"
        lines += [f"({name}): {child!r}" for name, child in self._modules.items()]
        body = textwrap.indent("\n".join(lines), "  ")
        return f"{self._get_name()}(\n{body}\n)"


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def as_source_for(target: Tensor, saved: Tensor | np.ndarray | np.generic) -> Tensor | np.ndarray:
    """A checkpoint holds whole tensors, so there local and global ones may stand for each other."""
    if not isinstance(saved, Tensor):
        return np.asarray(saved)
    if saved.is_global == target.is_global:
        return saved
    return read(saved, for_every_rank=True)


_deferred: ContextVar[list[Callable[[], None]]] = ContextVar("deferred")


def after_loading(action: Callable[[], None]) -> None:
    """Leave a change that cannot be undone until the outermost `all_or_nothing` has succeeded."""
    if (deferred := _deferred.get(None)) is None:
        action()
    else:
        deferred.append(action)


@contextlib.contextmanager
def all_or_nothing(modules: Iterable[Module]) -> Iterator[None]:
    """Put the modules' parameters and buffers back if the block fails."""
    tensors = [tensor for module in modules for tensor in (*module.parameters(), *module.buffers())]
    backup = [tensor.detach().clone() for tensor in tensors]
    actions: list[Callable[[], None]] = []
    outer = _deferred.set(actions)
    try:
        yield
    except BaseException:
        for tensor, before in zip(tensors, backup):
            if tensor._shape == before._shape:
                tensor.detach().copy_(before)
            else:  # A lazy layer took its shape meanwhile.
                tensor.data = before
        raise
    finally:
        _deferred.reset(outer)
    for action in actions:
        after_loading(action)
