"""The base class of all layers and models."""

from __future__ import annotations

import builtins
import textwrap
from collections.abc import Callable, Iterator
from typing import Any, Self

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.autodiff.grad_mode import no_grad
from ofjax.core.autodiff.row_gradients import RowGradient, rows_in
from ofjax.core.device import DeviceLike
from ofjax.core.dialect import varies
from ofjax.core.placement import Placement, SbpLike
from ofjax.core.staging.capture import refuse_carry
from ofjax.core.tensor.base import alias
from ofjax.functions.conversion import parse_destination
from ofjax.functions.creation import zeros_like
from ofjax.functions.global_tensors import to_consistent
from ofjax.functions.gradients import clear_grads
from ofjax.functions.keywords import keywords
from ofjax.nn.modules import call_hooks, state_dicts
from ofjax.nn.modules.state_dicts import (
    IncompatibleKeys as IncompatibleKeys,
    as_source_for as as_source_for,
)
from ofjax.nn.parameter import Buffer, Parameter

_REGISTRIES = ("_parameters", "_buffers", "_modules")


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
    # Of the layout of the state dict. `_load_from_state_dict` may be told which one was saved.
    _version = 1
    # True of the submodule "parametrizations", whose members compute attributes of its parent.
    _computes_attributes = False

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
        return call_hooks.call_with_hooks(self, args, kwargs)

    register_forward_pre_hook = call_hooks.register_forward_pre_hook
    register_forward_hook = call_hooks.register_forward_hook
    register_full_backward_pre_hook = call_hooks.register_full_backward_pre_hook
    register_full_backward_hook = register_backward_hook = call_hooks.register_full_backward_hook
    _backward_pre_hooks = property(call_hooks.backward_pre_hooks)

    # Attributes.

    def __getattr__(self, name: str) -> Any:
        own = self.__dict__
        try:  # Unrolled, since every use of a parameter or a submodule comes through here.
            if name in (members := own["_parameters"]):
                return members[name]
            if name in (members := own["_modules"]):
                return members[name]
            return own["_buffers"][name]
        except KeyError:
            pass
        if (parametrization := self._parametrization_of(name)) is not None:
            return parametrization()
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _parametrization_of(self, name: str) -> Any:
        table = self.__dict__.get("_modules", {}).get("parametrizations")
        return table._modules.get(name) if getattr(table, "_computes_attributes", False) else None

    def __setattr__(self, name: str, value: Any) -> None:
        own = self.__dict__
        if isinstance(value, Tensor):
            if (parametrization := self._parametrization_of(name)) is not None:
                parametrization.right_inverse(value)
                return
            if isinstance(old := getattr(self, name, None), Tensor):
                refuse_carry(name, old, value)
        # Tensors go through the public methods, which libraries replace to build empty models.
        if isinstance(value, Parameter) or name in own.get("_parameters", ()):
            self._forget(name, but_in="_parameters")
            self.register_parameter(name, value)
        elif isinstance(value, Module) or name in own.get("_modules", ()):
            self._register("_modules", Module, name, value)
        elif isinstance(value, Buffer):
            self._forget(name, but_in="_buffers")
            self.register_buffer(name, value, value.persistent)
        elif name in own.get("_buffers", ()):
            self.register_buffer(name, value, name not in self._non_persistent_buffers_set)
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
                self.__dict__.get(registry, {}).pop(name, None)

    def _register(self, registry: str, kind: builtins.type, name: str, member: Any) -> None:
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

    def _register_new(self, registry: str, kind: builtins.type, name: str, member: Any) -> None:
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

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put a module at a dotted path. With `strict`, one must be there already."""
        if not target or not isinstance(module, Module):
            raise ValueError(
                f"set_submodule takes a path and a Module, but got {target!r} and "
                f"{type(module).__name__}"
            )
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            parent.get_submodule(name)
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        return self._get_member(target, Parameter)

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        return self._get_member(target, Tensor)

    def _get_member(self, target: str, kind: builtins.type) -> Any:
        path, _, name = target.rpartition(".")
        member = getattr(self.get_submodule(path), name)
        if not isinstance(member, kind):
            raise AttributeError(f"{target!r} is a {type(member).__name__}, not a {kind.__name__}")
        return member

    # Traversal. What is shared comes up once, under its first name, unless duplicates are kept.

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, parents first, with their dotted paths."""
        memo = set() if memo is None else memo
        if self not in memo:
            if remove_duplicate:
                memo.add(self)
            yield prefix, self
            for name, child in list(self._modules.items()):
                if child is not None:
                    yield from child.named_modules(memo, _joined(prefix, name), remove_duplicate)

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
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters, with their dotted paths. Without `recurse`, only this module's own."""
        return self._named_members("_parameters", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters, as an optimizer takes them."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers, with their dotted paths. Without `recurse`, only this module's own."""
        return self._named_members("_buffers", prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def _named_members(
        self, registry: str, prefix: str, recurse: bool, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        owners = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate)
        for path, module in owners if recurse else [(prefix, self)]:
            for name, member in list(module.__dict__[registry].items()):
                if member is not None and not (remove_duplicate and id(member) in seen):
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

    @varies
    def zero_grad(self, set_to_none: bool = False) -> None:
        """Fill each parameter's gradient with zeros, or drop it."""
        clear_grads(self.parameters(), set_to_none)

    # Dtypes and devices. Parameters stay the same objects, so an optimizer keeps working.

    @no_grad()
    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        for child in self.children() if recurse else ():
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

    def to_empty(self, *, device: DeviceLike | None, recurse: bool = True) -> Self:
        """Move the parameters and buffers to a device without their values, to be filled later."""
        return self._apply(lambda tensor: zeros_like(tensor, device=device), recurse)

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

    def type(self, dst_type: Any) -> Self:
        """`Tensor.type` for each parameter and buffer, the integer ones included."""
        return self._apply(lambda tensor: tensor.type(dst_type))

    # State dicts.

    state_dict = varies(state_dicts.state_dict)
    load_state_dict = state_dicts.load_state_dict
    get_extra_state = state_dicts.get_extra_state
    set_extra_state = state_dicts.set_extra_state
    register_state_dict_pre_hook = state_dicts.register_state_dict_pre_hook
    register_state_dict_post_hook = state_dicts.register_state_dict_post_hook
    register_load_state_dict_pre_hook = state_dicts.register_load_state_dict_pre_hook
    register_load_state_dict_post_hook = state_dicts.register_load_state_dict_post_hook
    _save_to_state_dict = state_dicts.save_own_state
    _load_from_state_dict = state_dicts.load_own_state
    _register_state_dict_hook = state_dicts.register_state_dict_post_hook
    _register_load_state_dict_pre_hook = state_dicts.register_plain_load_pre_hook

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
