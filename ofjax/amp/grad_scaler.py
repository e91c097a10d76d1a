"""Loss scaling, in eager mode and for a Graph."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable
from typing import Any

from ofjax._tensor import Tensor
from ofjax.amp.loss_scaling import LossScaling
from ofjax.core import dtype as dtypes
from ofjax.core.autodiff.grad_mode import no_grad
from ofjax.core.autodiff.row_gradients import stored_elements
from ofjax.core.context import context
from ofjax.core.dispatch.dispatcher import dispatch, dispatch_many
from ofjax.core.spmd.resharding import everywhere
from ofjax.core.tensor.base import by_placement
from ofjax.core.tensor.mutation import overwrite
from ofjax.engine.place import Location, Place
from ofjax.functions.creation import tensor
from ofjax.functions.global_tensors import beside, placed
from ofjax.optim.optimizer import Optimizer
from ofjax.optim.saved_groups import as_numbers
from ofjax_ops import loss_scale as ops

_STATE_KEYS = ("scale", "growth_factor", "backoff_factor", "growth_interval", "_growth_tracker")


class GradScaler:
    """Multiplies the loss, so that float16 gradients do not vanish, and divides them again.

    A step whose gradients overflow is skipped, and the scale shrinks by `backoff_factor`, though
    not below 1. After `growth_interval` good steps in a row, it grows by `growth_factor`. Give it
    to `Graph.set_grad_scaler`, or use it in an eager loop:

    >>> layer, scaler = nn.Linear(2, 1), flow.amp.GradScaler(init_scale=2.0**17)
    >>> optimizer = flow.optim.SGD(layer.parameters(), lr=0.1)
    >>> with flow.autocast("cpu", flow.float16):
    ...     loss = layer(flow.ones(1, 2)).sum()
    >>> scaler.scale(loss).backward()
    >>> scaler.step(optimizer)
    >>> scaler.update()
    >>> scaler.get_scale()
    65536.0
    """

    def __init__(
        self,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if isinstance(init_scale, str):
            raise TypeError(f"a GradScaler follows the loss, and takes no device: {init_scale!r}")
        _require_valid(init_scale, growth_factor, backoff_factor, growth_interval)
        self._policy = growth_factor, backoff_factor, growth_interval
        self._enabled = enabled
        self._scale, self._good_steps = tensor(init_scale, dtypes.float32), tensor(0)
        # For each optimizer that was unscaled since the last update: whether nothing overflowed.
        self._is_finite: dict[Optimizer, Tensor] = {}
        self._stepped: set[Optimizer] = set()

    def is_enabled(self) -> bool:
        """Whether the scaler does anything. If not, `step` is the optimizer's own."""
        return self._enabled

    def get_scale(self) -> float:
        """The current scale."""
        return self._scale.item() if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        """What the scale is multiplied by after enough good steps."""
        return self._policy[0]

    def get_backoff_factor(self) -> float:
        """What the scale is multiplied by after an overflow."""
        return self._policy[1]

    def get_growth_interval(self) -> int:
        """How many good steps in a row make the scale grow."""
        return self._policy[2]

    def scale(self, outputs: Any) -> Any:
        """A loss, or each of several, times the scale. In its Graph, `backward` does that."""
        scaling = context.around_backward
        if not self._enabled or (isinstance(scaling, LossScaling) and scaling.scale is self._scale):
            return outputs
        if context.capture is not None:
            raise RuntimeError(
                "nothing would unscale the gradients: call the Graph's set_grad_scaler"
            )
        if not isinstance(outputs, Tensor):
            return type(outputs)(map(self.scale, outputs))
        self._move_to(outputs._place)
        return outputs * beside(self._scale, outputs)

    @no_grad()
    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the optimizer's gradients by the scale now, as is needed before clipping them."""
        if not self._enabled:
            return
        if optimizer in self._is_finite:
            raise RuntimeError("this optimizer was unscaled already: call update() after each step")
        grads = [p.grad for p in optimizer._all_parameters() if p.grad is not None]
        for group in by_placement(stored_elements(grads)).values():
            scale = beside(self._scale, group[0])
            # All are read before any is written, as gradients may share elements.
            for grad, unscaled in zip(group, [grad / scale for grad in group]):
                overwrite(grad, unscaled)
        self._is_finite[optimizer] = self._all_finite(grads)

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Unscale the gradients if need be, and step the optimizer if they are finite."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if kwargs.get("closure", args[0] if args else None) is not None:
            raise RuntimeError("a GradScaler takes no closure, whose gradients it cannot unscale")
        if optimizer not in self._is_finite or optimizer in self._stepped:
            self.unscale_(optimizer)
        self._stepped.add(optimizer)
        return optimizer.step(*args, **kwargs) if self._is_finite[optimizer] else None

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """End the step: adjust the scale by whether there was an overflow, or else set it."""
        if not self._enabled:
            return
        if new_scale is not None:
            self._scale.fill_(float(new_scale))
        elif self._is_finite:
            self._adjust(tensor(all(self._is_finite.values()), device=self._scale._place))
        else:
            raise RuntimeError("update() must follow step() or unscale_()")
        self._is_finite, self._stepped = {}, set()

    def state_dict(self) -> dict[str, Any]:
        """The scale, the settings, and the count of good steps."""
        values = (self._scale.item(), *self._policy, self._good_steps.item())
        return dict(zip(_STATE_KEYS, values)) if self._enabled else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Go on from `state_dict()`, or from PyTorch's. If it is refused, nothing changes."""
        if not self._enabled:
            return
        if missing := [key for key in _STATE_KEYS if key not in state_dict]:
            raise RuntimeError(
                f"the GradScaler's state dict lacks {missing}. A disabled scaler saves nothing."
            )
        scale, growth, backoff, interval, good_steps = as_numbers(
            [state_dict[k] for k in _STATE_KEYS]
        )
        _require_valid(scale, growth, backoff, interval)
        self._policy = growth, backoff, interval
        self._scale.fill_(scale)
        self._good_steps.fill_(good_steps)

    def _move_to(self, place: Location) -> None:
        """Keep the state beside the loss. Every rank must know of an overflow, to skip the step."""
        if isinstance(self._scale._place, Place) or self._scale._place.kind != place.kind:
            for state in (self._scale, self._good_steps):
                state.data = placed(state, everywhere(place))

    def _all_finite(self, grads: Iterable[Tensor]) -> Tensor:
        groups = by_placement(stored_elements(list(grads))).values()
        flags = [dispatch(ops.all_finite, *group) for group in groups]
        first = dispatch(ops.all_finite, self._scale)
        return functools.reduce(operator.and_, [beside(flag, first) for flag in flags], first)

    def _adjust(self, is_finite: Tensor) -> None:
        states = self._scale, self._good_steps
        for state, new in zip(
            states, dispatch_many(ops.next_scale, *states, is_finite, *self._policy)
        ):
            state.copy_(new)


def _require_valid(scale: float, growth: float, backoff: float, interval: int) -> None:
    if not (0 < scale < math.inf and growth >= 1 >= backoff > 0 < interval):
        raise ValueError(
            "a GradScaler needs a finite, positive scale, a positive growth_interval, and "
            f"0 < backoff_factor <= 1 <= growth_factor, but got scale {scale}, growth_factor "
            f"{growth}, backoff_factor {backoff} and growth_interval {interval}"
        )


class StaticGradScaler(GradScaler):
    """A `GradScaler` whose scale never changes. It skips a step that overflows all the same."""

    def __init__(self, scale_factor: float) -> None:
        super().__init__(scale_factor, growth_factor=1.0, backoff_factor=1.0)
