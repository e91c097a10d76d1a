"""The Graph class."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from ofjax._tensor import Tensor
from ofjax.core.context import context
from ofjax.core.recorder import separate_step
from ofjax.engine.lru import LruCache
from ofjax.nn.graph.graph_config import GraphConfig
from ofjax.nn.graph.nesting import Skeleton, flatten
from ofjax.nn.graph.step import Step
from ofjax.nn.graph.training import Trainer
from ofjax.nn.modules.module import Module
from ofjax.optim.lr_scheduler import LRScheduler
from ofjax.optim.optimizer import Optimizer

_MAX_SIGNATURES = 32


class Graph:
    """A step of inference or training that is recorded once, and then runs as one XLA program.

    Keep modules as attributes, and write the step in `build`. To train, call `add_optimizer`, and
    `backward()` in `build`. The parameters and buffers are shared with eager code.

    >>> class Train(nn.Graph):
    ...     def __init__(self, model):
    ...         super().__init__()
    ...         self.model = model
    ...         self.add_optimizer(flow.optim.SGD(model.parameters(), lr=0.1))
    ...     def build(self, x, y):
    ...         loss = F.mse_loss(self.model(x), y)
    ...         loss.backward()
    ...         return loss
    >>> train = Train(nn.Linear(2, 1))
    >>> losses = [train(flow.ones(4, 2), flow.ones(4, 1)).item() for _ in range(20)]
    >>> losses[-1] < 1e-6
    True
    """

    def __init__(self) -> None:
        self.config = GraphConfig()
        self._optimizers: list[tuple[Optimizer, LRScheduler | None]] = []
        self._trainers: list[Trainer] = []
        self._modes: dict[Module, bool] = {}
        self._steps: LruCache[tuple, Step] = LruCache(_MAX_SIGNATURES)

    def __getattr__(self, name: str) -> Any:
        hint = "" if "_steps" in vars(self) else ". Call super().__init__() first in its __init__"
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}{hint}")

    def build(self, *args: Any, **kwargs: Any) -> Any:
        """The step. It runs once for each signature of inputs, on tensors that have no values."""
        raise NotImplementedError(f"{type(self).__name__} does not define build")

    def add_optimizer(
        self, optim: Optimizer, *, lr_sch: LRScheduler | None = None, is_sparse: bool = False
    ) -> None:
        """Clip and update at the end of each call, and then move the schedule on by one step."""
        if is_sparse:
            raise NotImplementedError("sparse updates are not supported")
        if self._steps:
            raise RuntimeError("an optimizer cannot be added after a Graph's first call")
        if getattr(type(optim), "step", None) is not Optimizer.step:
            raise TypeError(
                f"a Graph cannot use {type(optim).__name__}: it replays the built-in update, and "
                "would not run a step() written in Python"
            )
        if lr_sch is not None and not isinstance(lr_sch, LRScheduler):
            raise TypeError(
                f"a Graph cannot use {type(lr_sch).__name__}: its schedule must follow from the "
                "number of steps alone"
            )
        if lr_sch is not None and lr_sch.optimizer is not optim:
            raise ValueError("lr_sch schedules another optimizer than the one that is being added")
        self._optimizers.append((optim, lr_sch))

    @property
    def training(self) -> bool:
        """Whether the Graph has an optimizer."""
        return bool(self._optimizers)

    @property
    def is_compiled(self) -> bool:
        """Whether the Graph has been called."""
        return len(self._steps) > 0

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run the step. The outputs are nested as `build` returned them, and are off the tape."""
        if context.capture is not None:
            raise RuntimeError("a Graph cannot be called in another's build; call its module")
        inputs: list[Tensor] = []
        arguments = flatten((args, kwargs), inputs)
        signature = (arguments, *[tensor._spec for tensor in inputs])
        step = self._steps.get(signature)
        if step is None or step.captured.is_stale():
            step = self._record(arguments, inputs)
            self._steps.put(signature, step)
        with separate_step("fused"):
            outputs = step(inputs)
        for trainer in self._trainers:
            trainer.advance()
        return outputs

    def _record(self, arguments: Skeleton, inputs: list[Tensor]) -> Step:
        if not self.is_compiled:
            self._trainers = [Trainer(*pair) for pair in self._optimizers]
            held = [value for value in vars(self).values() if isinstance(value, Module)]
            self._modes = {module: module.training for top in held for module in top.modules()}
        with self._first_modes():
            step = Step(
                self.build, arguments, inputs, self._trainers, self.config._accumulation_steps
            )
        self.config._is_fixed = True
        return step

    @contextlib.contextmanager
    def _first_modes(self) -> Iterator[None]:
        """Put the modules back in the train or eval modes of the first call, for a recording."""
        current = {module: module.training for module in self._modes}
        try:
            for module, training in self._modes.items():
                module.training = training
            yield
        finally:
            for module, training in current.items():
                module.training = training
