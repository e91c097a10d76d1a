"""`torch.optim.Optimizer`, and what optimizers in other libraries import beside it."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from ofjax._tensor import Tensor
from ofjax.core.autodiff.grad_mode import set_grad_enabled
from ofjax.core.hooks import RemovableHandle
from ofjax.optim import optimizer as base
from ofjax.optim.optimizer import ParamGroup
from ofjax.optim.saved_groups import is_from_pytorch, options_from_pytorch, require_saved
from ofjax.optim.step_hooks import add_hook, hooks_of

Hook = Callable[..., Any]


class Optimizer(base.Optimizer):
    """Updates parameters by PyTorch's formulas, and keeps its state under PyTorch's names.

    `params` are tensors, pairs of a name and a tensor, or groups of either. `state` has an entry
    only for each parameter that needs one.
    """

    def __init__(self, params: Iterable[Any], defaults: dict[str, Any]) -> None:
        # Not `super()`: behind a built-in optimizer stands OneFlow's, with its own signature.
        base.Optimizer.__init__(self, params, defaults)

    @staticmethod
    def _empty_state() -> dict[Any, Any]:
        return defaultdict(dict)

    def _count_step(self) -> None:
        """Only parameters have counts."""

    def _follows_pytorch(self, group: ParamGroup) -> bool:
        return True

    def _state_of(self, param: Tensor, group: ParamGroup, names: tuple[str, ...]) -> list[Tensor]:
        return super()._state_of(param, group, names) if names else []

    def add_param_group(self, param_group: dict[str, Any]) -> ParamGroup:
        """Add parameters, with options of their own. Their names go under "param_names"."""
        group = dict(param_group)
        if not isinstance(group["params"], Tensor | set):
            items = group["params"] = list(group["params"])
            if items and all(isinstance(item, tuple) for item in items):
                group["param_names"], group["params"] = map(list, zip(*items))
        if self._pytorch_options and (self.defaults | group).get("differentiable"):
            raise NotImplementedError(
                f"autograd cannot record {type(self).__name__}'s step, but got differentiable=True"
            )
        return super().add_param_group(group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop each gradient, so that `step` passes over its parameter, or fill it with zeros."""
        super().zero_grad(set_to_none)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` before `state_dict`."""
        return add_hook(self, "before_saving", hook, prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` after `state_dict`. It may return another."""
        return add_hook(self, "after_saving", hook, prepend)

    def register_load_state_dict_pre_hook(
        self, hook: Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` before loading. It may return another."""
        return add_hook(self, "before_loading", hook, prepend)

    def register_load_state_dict_post_hook(
        self, hook: Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(optimizer)` after loading."""
        return add_hook(self, "after_loading", hook, prepend)

    def state_dict(self) -> dict[str, Any]:
        """The state and the groups, as PyTorch's class of this name loads them."""
        for hook in hooks_of(self, "before_saving"):
            hook(self)
        return self._through_hooks("after_saving", super().state_dict())

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take over a copy of the state and the options, as saved here or by PyTorch."""
        saved = self._through_hooks("before_loading", dict(state_dict))
        if self._pytorch_options and not is_from_pytorch(saved):
            raise ValueError(
                f"torch.optim.{type(self).__name__} cannot go on from the state of one of "
                "OneFlow's optimizers. Load it into the class from oneflow.optim."
            )
        super().load_state_dict(saved)
        # Subclasses fill in there what an older state lacks.
        self.__setstate__({"state": self.state, "param_groups": self.param_groups})
        for hook in hooks_of(self, "after_loading"):
            hook(self)

    def _through_hooks(self, event: str, state_dict: dict[str, Any]) -> dict[str, Any]:
        for hook in hooks_of(self, event):
            state_dict = hook(self, state_dict) or state_dict
        return state_dict

    def _options_in(self, saved_group: dict[str, Any]) -> dict[str, Any]:
        return dict(saved_group)

    def _translate(self, groups: list[dict[str, Any]], state: dict) -> list[dict[str, Any]]:
        groups = [options_from_pytorch(group, self.defaults) for group in groups]
        for own, group in zip(self.param_groups, groups):
            require_saved(self, group, self._pytorch_options)
            names = self._state_names(ParamGroup(own | group))
            for number in filter(state.__contains__, group["params"]):
                state[number] = {k: item for k, item in state[number].items() if item is not None}
                if state[number].get("step"):
                    require_saved(self, state[number], names)
        return groups

    def _fitted(self, items: Any, param: Tensor, group: ParamGroup) -> Any:
        """What no rule declares takes the parameter's dtype, as a subclass's own state does."""
        items = super()._fitted(items, param, group)
        if isinstance(items, dict) and param.is_floating_point():
            for name in items.keys() - {"step", *self._state_names(group)}:
                if isinstance(items[name], Tensor):
                    items[name] = items[name].to(param.dtype)
        return items

    def _accelerator_graph_capture_health_check(self) -> None:
        """Subclasses call this to learn of a CUDA graph's capture, which never happens here."""

    _cuda_graph_capture_health_check = _accelerator_graph_capture_health_check


def _default_to_fused_or_foreach(
    params: list[Tensor], differentiable: bool, use_fused: bool = False
) -> tuple[bool, bool]:
    """Neither: ops on single tensors are fused here anyway."""
    return False, False


def _get_capturable_supported_devices(supports_xla: bool = True) -> list[str]:
    return ["cuda"]


def _use_grad_for_differentiable(step: Hook) -> Hook:
    """A `step` that autograd records only if the optimizer was made with `differentiable`."""

    @functools.wraps(step)
    def call(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        with set_grad_enabled(self.defaults["differentiable"]):
            return step(self, *args, **kwargs)

    return call
