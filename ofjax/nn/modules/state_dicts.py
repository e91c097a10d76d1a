"""The methods of `Module` that collect and load its state."""

from __future__ import annotations

import contextlib
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ofjax._tensor import Tensor
from ofjax.core.autodiff.grad_mode import no_grad
from ofjax.core.dispatch.dispatcher import read
from ofjax.core.hooks import RemovableHandle
from ofjax.functions.creation import tensor as new_tensor
from ofjax.nn.parameter import Parameter

if TYPE_CHECKING:
    from ofjax.nn.modules.module import Module

EXTRA_STATE = "_extra_state"
# The entry of `local_metadata` that carries `assign` through overrides of `_load_from_state_dict`.
ASSIGN = "assign_to_params_buffers"


class IncompatibleKeys(NamedTuple):
    """The keys that a module has and a state dict lacks, and the reverse."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def get_extra_state(self: Module) -> Any:
    """Override this and `set_extra_state` to keep any object in the state dict."""
    raise RuntimeError(f"{type(self).__name__} does not define get_extra_state")


def set_extra_state(self: Module, state: Any) -> None:
    """Override this to take back what `get_extra_state` gave."""
    raise RuntimeError(f"{type(self).__name__} does not define set_extra_state")


def state_dict(
    self: Module,
    destination: dict[str, Any] | None = None,
    prefix: str = "",
    keep_vars: bool = False,
) -> dict[str, Any]:
    """The parameters and persistent buffers by dotted path: as in OneFlow, the very tensors."""
    destination = OrderedDict() if destination is None else destination
    for hook in list(self._state_dict_pre_hooks.values()):
        hook(self, prefix, keep_vars)
    self._save_to_state_dict(destination, prefix, keep_vars)
    for name, child in self._modules.items():
        if child is not None:
            child.state_dict(
                destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars
            )
    for hook in list(self._state_dict_hooks.values()):
        if (changed := hook(self, destination, prefix, {"version": self._version})) is not None:
            destination = changed
    return destination


def _own_tensors(module: Module) -> dict[str, Tensor]:
    members = {**module._parameters, **module._buffers}
    hidden = module._non_persistent_buffers_set & module._buffers.keys()
    return {name: t for name, t in members.items() if t is not None and name not in hidden}


def save_own_state(self: Module, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
    """Add this module's own state, without that of its submodules."""
    destination.update((prefix + name, tensor) for name, tensor in _own_tensors(self).items())
    if type(self).get_extra_state is not get_extra_state:
        destination[prefix + EXTRA_STATE] = self.get_extra_state()


@no_grad()
def load_state_dict(
    self: Module, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
) -> IncompatibleKeys:
    """Copy tensors or NumPy arrays into the parameters and buffers. On an error, none changes.

    With `strict`, the keys must be exactly those of `state_dict()`. With `assign`, the module
    takes the given tensors in the place of its own, and so their dtypes and devices.

    >>> empty = nn.Linear(2, 1, device="meta")
    >>> _ = empty.load_state_dict(nn.Linear(2, 1).state_dict(), assign=True)
    >>> empty.weight.is_meta
    False
    """
    keys, errors = IncompatibleKeys([], []), list[str]()
    saved_metadata = getattr(state_dict, "_metadata", None) or {}

    def load(module: Module, state: dict[str, Any], prefix: str) -> None:
        metadata = {**saved_metadata.get(prefix[:-1], {}), **({ASSIGN: True} if assign else {})}
        module._load_from_state_dict(state, prefix, metadata, True, *keys, errors)
        # Each child sees only its own keys, or a deep model would take quadratic time.
        by_child: dict[str, dict[str, Any]] = {name: {} for name in module._modules}
        for key, value in state.items():
            by_child.get(key.removeprefix(prefix).split(".")[0], {})[key] = value
        for name, child in module._modules.items():
            if child is not None:
                load(child, by_child[name], f"{prefix}{name}.")
        for hook in list(vars(module).get("_load_state_dict_post_hooks", {}).values()):
            hook(module, keys)

    # A source that is part of this module could be overwritten before its turn.
    written = set() if assign else {t._storage for t in (*self.parameters(), *self.buffers())}
    state = {
        key: item.clone() if isinstance(item, Tensor) and item._storage in written else item
        for key, item in state_dict.items()
    }
    with all_or_nothing([self]):
        load(self, state, "")
        for kind, names in zip(("Missing", "Unexpected"), keys):
            if strict and names:
                quoted = ", ".join(f'"{name}"' for name in names)
                errors.append(f"{kind} key(s) in state_dict: {quoted}.")
        if errors:
            heading = f"Error(s) in loading state_dict for {type(self).__name__}:"
            raise RuntimeError("\n\t".join([heading, *errors]))
    return keys


def load_own_state(
    self: Module,
    state_dict: dict[str, Any],
    prefix: str,
    local_metadata: dict,
    strict: bool,
    missing_keys: list[str],
    unexpected_keys: list[str],
    error_msgs: list[str],
) -> None:
    """Load this module's own tensors. Subclasses override it to read older layouts."""
    arguments = state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys
    for hook in list(self._load_state_dict_pre_hooks.values()):
        if isinstance(hook, _TakesModule):
            hook(self, *arguments, error_msgs)
        else:
            hook(*arguments, error_msgs)
    own = _own_tensors(self)
    for name, tensor in own.items():
        key = prefix + name
        if key not in state_dict:
            missing_keys.append(key)
        elif not isinstance(source := state_dict[key], Tensor | np.ndarray | np.generic):
            error_msgs.append(f"{key} must be a tensor or an array, not {type(source).__name__}.")
        elif tuple(source.shape) != tensor._shape:
            error_msgs.append(
                f"size mismatch for {key}: the state dict has shape {tuple(source.shape)}, "
                f"and the model {tensor._shape}."
            )
        elif local_metadata.get(ASSIGN):
            setattr(self, name, _in_place_of(tensor, source))
        elif tensor.is_meta and not getattr(source, "is_meta", False):
            error_msgs.append(
                f"{key} is on the meta device: call to_empty(device=...) first, "
                "or pass assign=True."
            )
        else:
            tensor.copy_(as_source_for(tensor, source))
    known = set(own)
    if type(self).set_extra_state is not set_extra_state:
        known.add(EXTRA_STATE)
        if prefix + EXTRA_STATE in state_dict:
            extra = state_dict[prefix + EXTRA_STATE]
            after_loading(lambda: self.set_extra_state(extra))
        else:
            missing_keys.append(prefix + EXTRA_STATE)
    for key in state_dict:
        name, dot, _ = key.removeprefix(prefix).partition(".")
        is_unknown = self._modules.get(name) is None if dot else name not in known
        if key.startswith(prefix) and is_unknown:
            unexpected_keys.append(key)


def _in_place_of(old: Tensor, source: Tensor | np.ndarray | np.generic) -> Tensor:
    new = source if isinstance(source, Tensor) else new_tensor(source)
    if not isinstance(old, Parameter):
        return new.detach() if isinstance(new, Parameter) else new
    if isinstance(new, Parameter):
        return new.requires_grad_(old.requires_grad)
    return Parameter(new, old.requires_grad)


@dataclass(frozen=True)
class _TakesModule:
    """Marks a hook that wants its module. Binding the module would make a reference cycle."""

    hook: Callable

    def __call__(self, *args: Any) -> None:
        self.hook(*args)


def register_state_dict_pre_hook(self: Module, hook: Callable) -> RemovableHandle:
    """Call `hook(module, prefix, keep_vars)` before this module's state is collected."""
    return RemovableHandle(self._state_dict_pre_hooks, hook)


def register_state_dict_post_hook(self: Module, hook: Callable) -> RemovableHandle:
    """Call `hook(module, state, prefix, metadata)` once it is collected, to edit `state`."""
    return RemovableHandle(self._state_dict_hooks, hook)


def register_load_state_dict_pre_hook(self: Module, hook: Callable) -> RemovableHandle:
    """Before loading, call `hook` with the module and the arguments of `_load_from_state_dict`."""
    return register_plain_load_pre_hook(self, hook, with_module=True)


def register_plain_load_pre_hook(
    self: Module, hook: Callable, with_module: bool = False
) -> RemovableHandle:
    """Before loading, call `hook` with the arguments of `_load_from_state_dict`."""
    hook = _TakesModule(hook) if with_module and callable(hook) else hook
    return RemovableHandle(self._load_state_dict_pre_hooks, hook)


def register_load_state_dict_post_hook(self: Module, hook: Callable) -> RemovableHandle:
    """Call `hook(module, keys)` after loading. It may edit the missing and unexpected keys."""
    # Made on demand, since modules that earlier versions pickled lack it.
    return RemovableHandle(vars(self).setdefault("_load_state_dict_post_hooks", {}), hook)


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
def all_or_nothing(modules: Collection[Module]) -> Iterator[None]:
    """Put the modules' parameters and buffers back if the block fails."""
    tensors = [tensor for module in modules for tensor in (*module.parameters(), *module.buffers())]
    owners = [owner for module in modules for owner in module.modules()]
    backup = [tensor.detach().clone() for tensor in tensors]
    # Loading with `assign` replaces the members themselves.
    registries: list[tuple[dict, dict]] = [
        (members, dict(members))
        for owner in owners
        for members in (owner._parameters, owner._buffers)
    ]
    actions: list[Callable[[], None]] = []
    outer = _deferred.set(actions)
    try:
        yield
    except BaseException:
        for members, former in registries:
            members.update(former)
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
