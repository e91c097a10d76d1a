"""PyTorch's forms of the methods of `Module`."""

from collections import OrderedDict
from typing import Any

from ofjax._tensor import Tensor
from ofjax.core.dialect import in_pytorch
from ofjax.nn.modules import state_dicts
from ofjax.nn.modules.module import Module

_EXTRA_STATE_KEY_SUFFIX = state_dicts.EXTRA_STATE
_IncompatibleKeys = state_dicts.IncompatibleKeys


@in_pytorch(Module.zero_grad)
def _zero_grad(self: Module, set_to_none: bool = True) -> None:
    Module.zero_grad(self, set_to_none)


@in_pytorch(Module.state_dict)
def _state_dict(
    self: Module,
    destination: dict[str, Any] | None = None,
    prefix: str = "",
    keep_vars: bool = False,
) -> dict[str, Any]:
    state: Any = Module.state_dict(self, destination, prefix, keep_vars)
    if not keep_vars:
        for key, item in state.items():
            if key.startswith(prefix) and isinstance(item, Tensor):
                state[key] = item.detach()
    if destination is None and isinstance(state, OrderedDict):
        modules = self.named_modules(prefix=prefix.removesuffix("."), remove_duplicate=False)
        vars(state)["_metadata"] = OrderedDict(
            (path, {"version": module._version}) for path, module in modules
        )
    return state
