"""The Graph class."""

from __future__ import annotations

import functools
import itertools
import warnings
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from ofjax._tensor import Tensor
from ofjax.amp.grad_scaler import GradScaler
from ofjax.core.context import context
from ofjax.core.device import DeviceLike
from ofjax.core.dispatch.queueing import separate_step
from ofjax.core.size import integers
from ofjax.core.tensor.base import alias
from ofjax.core.trees import Frame
from ofjax.engine.cluster import world
from ofjax.engine.kernel import digest
from ofjax.engine.lru import LruCache
from ofjax.engine.signals import HeldSignals
from ofjax.engine.spmd import collectives
from ofjax.engine.xla.program import MemoryUsage
from ofjax.functions.printing import summaries
from ofjax.nn.graph.export import runtime_state
from ofjax.nn.graph.export.exported import ExportedGraph, MismatchError
from ofjax.nn.graph.export.exporting import DynamicShapes, export
from ofjax.nn.graph.graph_block import Blocks
from ofjax.nn.graph.graph_config import GraphConfig
from ofjax.nn.graph.outline import outline, section
from ofjax.nn.graph.recompiles import RecompileWatch
from ofjax.nn.graph.step import Step, split_arguments
from ofjax.nn.graph.trainer import Trainer
from ofjax.nn.graph.training import Training
from ofjax.nn.graph.zero import Zero
from ofjax.nn.modules.module import Module
from ofjax.nn.modules.state_dicts import all_or_nothing
from ofjax.optim.lr_scheduler import LRScheduler
from ofjax.optim.optimizer import Optimizer

F = TypeVar("F", bound=Callable[..., Any])

_MAX_SIGNATURES = 32
_numbers: dict[str, itertools.count] = defaultdict(itertools.count)


class Graph:
    """A step of inference or training that is recorded once, and then runs as one XLA program.

    Keep modules as attributes, and write the step in `build`. To train, call `add_optimizer`, and
    `backward()` in `build`. The parameters and buffers are shared with eager code. The `debug_`
    arguments are those of `debug`.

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

    def __init__(
        self,
        *,
        enable_get_runtime_state_dict: bool = False,
        debug_v_level: int = -1,
        debug_ranks: int | Sequence[int] | None = None,
        debug_max_py_stack_depth: int = 2,
        debug_only_user_py_stack: bool = True,
        debug_op_repr_with_py_stack: bool = False,
    ) -> None:
        self.config = GraphConfig()
        self._name = f"{type(self).__name__}_{next(_numbers[type(self).__name__])}"
        self._blocks = Blocks(self.config)
        self._optimizers: list[tuple[Optimizer, LRScheduler | None, bool]] = []
        self._scaler: GradScaler | None = None
        self._training: Training | None = None
        self._loaded: dict[str, Tensor] = {}
        self._steps: LruCache[tuple, Step] = LruCache(_MAX_SIGNATURES)
        self._watch = RecompileWatch()
        self._last: Step | None = None
        self._exported: ExportedGraph | None = None
        self._memory: MemoryUsage | None = None
        self.debug(debug_v_level, ranks=debug_ranks)

    def __getattr__(self, name: str) -> Any:
        hint = "" if "_steps" in vars(self) else ". Call super().__init__() first in its __init__"
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}{hint}")

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Module):
            self._blocks.take_in(name, value)
        super().__setattr__(name, value)

    def _modules(self) -> dict[str, Module]:
        """The attributes that are modules. Any submodule that they have gained is taken in too."""
        modules = {name: value for name, value in vars(self).items() if isinstance(value, Module)}
        for name, module in modules.items():
            if not self._blocks.of.keys() >= set(module.modules()):
                self._blocks.take_in(name, module)
        return modules

    def build(self, *args: Any, **kwargs: Any) -> Any:
        """The step. It runs once for each signature of inputs, on tensors that have no values."""
        raise NotImplementedError(f"{type(self).__name__} does not define build")

    @staticmethod
    def trace(func: Callable[..., Any]) -> Graph:
        """A Graph whose `build` is this function, or module.

        >>> double = nn.Graph.trace(lambda x: 2 * x)
        >>> double(flow.ones(2)).tolist()
        [2.0, 2.0]
        """
        graph = Graph()
        graph.build = func  # type: ignore[method-assign]
        return graph

    @staticmethod
    def with_dynamic_input_shape(*, size: int = 10, enable_shared: bool = True) -> Callable[[F], F]:
        """Decorate `__init__`, to keep the programs of `size` signatures without any warning."""

        def decorate(initialize: F) -> Any:
            @functools.wraps(initialize)
            def with_cache(self: Graph, *args: Any, **kwargs: Any) -> None:
                initialize(self, *args, **kwargs)
                self._steps, self._watch = LruCache(size), RecompileWatch(size)

            return with_cache

        return decorate

    # Training.

    def add_optimizer(
        self, optim: Optimizer, *, lr_sch: LRScheduler | None = None, is_sparse: bool = False
    ) -> None:
        """Clip and update at the end of each call, and then move the schedule on by one step.

        With `is_sparse`, an embedding's weight is updated only in the rows that were looked up.
        """
        self.config._require_open()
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
        if is_sparse and not optim.support_sparse:
            raise ValueError(f"{type(optim).__name__} does not support is_sparse=True")
        self._optimizers.append((optim, lr_sch, is_sparse))
        self.config.training = True

    def set_grad_scaler(self, grad_scaler: GradScaler | None = None) -> None:
        """Scale the loss in `backward()`, and skip an update whose gradients overflow."""
        self.config._require_open()
        if not isinstance(grad_scaler, GradScaler | None):
            raise TypeError(f"expected a flow.amp.GradScaler, but got {type(grad_scaler).__name__}")
        self._scaler = grad_scaler

    def _current_training(self) -> Training:
        """The training in progress, or before the first call the one that would begin now."""
        if self._training is not None:
            return self._training
        named = [
            item for name, top in self._modules().items() for item in top.named_parameters(name)
        ]
        trainers = [Trainer(*added) for added in self._optimizers]
        zero = Zero(self.config._zero_stage, self.config._shard_min_size)
        training = Training(trainers, self._scaler, {p: name for name, p in reversed(named)}, zero)
        training.load(self._loaded, self.name)
        return training

    def state_dict(self, destination: dict[str, Any] | None = None) -> dict[str, Any]:
        """The state dict of each module attribute, and then the optimizers' state and the step."""
        state = OrderedDict() if destination is None else destination
        state.update({name: module.state_dict() for name, module in self._modules().items()})
        state.update(
            self._loaded if self._training is None else self._training.state_dict(self.name)
        )
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> None:
        """Go on from `state_dict()`, before the first call or later. On an error, nothing changes.

        A state of modules alone leaves the optimizers as they are.
        """
        modules, training = self._modules(), self._current_training()
        nested = {key: item for key, item in state_dict.items() if isinstance(item, Mapping)}
        flat = {key: item for key, item in state_dict.items() if key not in nested}
        missing = [name for name, m in modules.items() if name not in nested and m.state_dict()]
        unexpected = [name for name, items in nested.items() if items and name not in modules]
        if strict and (missing or unexpected):
            raise RuntimeError(
                f"a Graph's state dict has a dict for each module, but this one lacks {missing} "
                f"and has {unexpected} too many. Load a module's own state into the module."
            )
        found = training.checked(flat, self.name, strict)
        with all_or_nothing(modules.values()):
            for name in filter(nested.__contains__, modules):
                modules[name].load_state_dict(nested[name], strict)
        training.load(found, self.name)
        if self._training is None:
            self._loaded |= found

    # Running.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run the step. The outputs are nested as `build` returned them, and are off the tape."""
        if self._exported is not None and self._exported.programs:
            try:
                return self._exported(*args, **kwargs)
            except MismatchError:
                if getattr(self.build, "__func__", None) is Graph.build:
                    raise
        step, inputs = self._step_for(args, kwargs)
        with HeldSignals():
            step.training.catch_up()
            with separate_step("compiled"):
                outputs, tables = step(inputs)
                queue = context.queue
            vars(self)["_memory"] = step.staged.memory or queue.memory
            step.training.note_call()
            step.training.update_tables(tables)
        return outputs

    def build_graph(self, *args: Any, **kwargs: Any) -> None:
        """Record `build` for these inputs, without running it."""
        step, inputs = self._step_for(args, kwargs)
        step.staged.fill_caches(inputs)

    _compile = build_graph

    def finish_compile_and_init_runtime(self) -> None:
        """Follows `build_graph` in OneFlow. Here the first call compiles, so this only checks."""
        if not self.is_compiled:
            raise RuntimeError(f"{self.name} has not been recorded: call build_graph first")

    def _step_for(self, args: tuple, kwargs: dict[str, Any]) -> tuple[Step, Sequence[Tensor]]:
        if context.capture is not None:
            raise RuntimeError("a Graph cannot be called in another's build; call its module")
        arguments, inputs = split_arguments(args, kwargs)
        signature = (arguments, context.autocast, *[tensor._spec for tensor in inputs])
        step = self._steps.get(key := (signature, self._shapes_elsewhere(inputs)))
        if step is None or step.staged.is_stale():
            is_first = self._last is None  # Only a recording tells whether the Graph is global.
            step = self._record(arguments, inputs)
            self._steps.put((signature, self._shapes_elsewhere(inputs)) if is_first else key, step)
            if advice := self._watch.note(self.build, args, kwargs, step.staged.structure):
                warnings.warn(f"{self.name} {advice}", RuntimeWarning, stacklevel=3)
        return step, inputs

    def _shapes_elsewhere(self, inputs: Sequence[Tensor]) -> tuple:
        """If `build` makes local inputs global, all ranks must record it anew when one must."""
        if self._last is None or not self._last.staged.is_global:
            return ()
        local = [tensor._shape for tensor in inputs if tensor.is_local]
        if not local:
            return ()
        rows = collectives.exchange([hash(tuple(local))], range(world.WORLD_SIZE), "a Graph's call")
        return tuple(map(tuple, rows))

    def _record(self, arguments: Frame, inputs: Sequence[Tensor]) -> Step:
        self._modules()
        training = self._current_training()
        if self._debug_level >= 0:
            print(f"(GRAPH:{self.name}) start building graph for {', '.join(summaries(inputs))}.")
        step = self._last = self._recorded(training, arguments, inputs)
        self._training, self._loaded, self.config._is_fixed = training, {}, True
        if self._debug_level >= 0:
            details = [repr(self), "\n".join(step.operators)][: self._debug_level]
            print(*details, f"(GRAPH:{self.name}) building graph Done.", sep="\n")
        return step

    def _recorded(self, training: Training, arguments: Frame, inputs: Sequence[Tensor]) -> Step:
        with self._blocks.recording():
            return Step(self.build, arguments, inputs, training, self.config)

    # Export.

    def _named_tensors(self) -> dict[str, Tensor]:
        modules = self._modules().items()
        named = [(m.named_parameters(name), m.named_buffers(name)) for name, m in modules]
        tensors = {}
        for name, tensor in itertools.chain(*itertools.chain(*named)):
            # A program reads a view's whole storage, so its name must say how it is viewed.
            if (view := tensor._view) is not None and view.steps:
                name = f"{name}.base_{digest(view.steps, view.starts) % 2**32:08x}"
            tensors[name] = alias(tensor._storage) if view is not None else tensor
        return tensors

    def _export(self, dynamic_shapes: DynamicShapes | None = None, age: int = 0) -> ExportedGraph:
        """The program for the last call's signature, or for the one so many before it."""
        if self.training:
            raise RuntimeError(
                f"{self.name} has an optimizer, and only inference can be exported. Save its "
                "state_dict(), or export another Graph of the same model."
            )
        if not self._steps:
            raise RuntimeError(f"{self.name} must be called first, so that its inputs are known")
        tensors = self._named_tensors().items()
        names = {x._storage: name for name, x in reversed(tensors)}
        record = functools.partial(self._recorded, self._current_training())
        step = self._steps.values()[-1 - age]
        number = age + (len(self._exported.programs) if self._exported else 0)
        return export(record, step, names, dynamic_shapes, prefix=f"constant_{number}_")

    def runtime_state_dict(
        self, destination: dict[str, Any] | None = None, with_eager: bool = False
    ) -> dict[str, Any]:
        """The program for each signature so far, as data for `flow.save`. It must be inference.

        The modules' parameters and buffers are left out, unless `with_eager` is set.
        """
        parts = [self._exported] if self._exported and self._exported.programs else []
        if self._steps or not parts:
            parts += [self._export(age=age) for age in range(len(self._steps) or 1)]
        state = {} if destination is None else destination
        state.update(runtime_state.state_of(parts, {} if with_eager else self._named_tensors()))
        return state

    def load_runtime_state_dict(
        self, state_dict: Mapping[str, Any], *, warmup_with_run: bool = True
    ) -> None:
        """Run these programs from now on, without calling `build`, which need not even exist."""
        shared = {} if self._exported is None else self._exported.weights
        shared = {name: x for name, x in shared.items() if not name.startswith("constant_")}
        self._exported = runtime_state.loaded(state_dict, shared | self._named_tensors())

    @staticmethod
    def runtime_state_dict_to(state_dict: Mapping[str, Any], device: DeviceLike) -> dict[str, Any]:
        """A runtime state that loads on another device."""
        return runtime_state.moved(state_dict, device)

    def enable_save_runtime_state_dict(self, mode: bool = True) -> None:
        """A hint without effect: any Graph can give its runtime state."""

    def enable_shared(self, mode: bool = True) -> None:
        """A hint without effect: any Graph can be shared from."""

    def share_from(self, shared_graph: Graph) -> None:
        """Use another Graph's modules and weights. Equal programs are shared in any case."""
        self.config._require_open()
        if not isinstance(shared_graph, Graph):
            raise TypeError(f"expected a Graph, but got {type(shared_graph).__name__}")
        if self.training:
            raise RuntimeError(f"{self.name} has an optimizer, so its modules cannot be replaced")
        for name, module in shared_graph._modules().items():
            setattr(self, name, module)
        if shared_graph._exported is not None:
            self._exported = ExportedGraph([], shared_graph._exported.weights)

    # Looking inside.

    @property
    def name(self) -> str:
        """The class's name, with a number that tells its instances apart."""
        return self._name

    @property
    def training(self) -> bool:
        """Whether the Graph has an optimizer."""
        return self.config.training

    @property
    def is_compiled(self) -> bool:
        """Whether `build` has been recorded, or a runtime state has been loaded."""
        return self._training is not None or bool(self._exported and self._exported.programs)

    def memory_usage(self) -> MemoryUsage:
        """The bytes that the program of the last call needs, on this rank.

        >>> double = nn.Graph.trace(lambda x: 2 * x)
        >>> result = double(flow.ones(100))
        >>> double.memory_usage()
        MemoryUsage(arguments=400, outputs=400, aliased=0, temporaries=0)
        """
        if self._memory is None:
            raise RuntimeError(f"{self.name} has no program yet: call it first")
        return self._memory

    def debug(
        self,
        v_level: int = -1,
        *,
        ranks: int | Sequence[int] | None = None,
        max_py_stack_depth: int = 2,
        only_user_py_stack: bool = True,
        op_repr_with_py_stack: bool = False,
    ) -> None:
        """Print each recording: at level 0 its inputs, at 1 the modules too, and at 2 the ops.

        Only the given `ranks` print, by default rank 0. The other arguments have no effect.
        """
        if not -1 <= v_level <= 3:
            raise ValueError(f"v_level must be from -1 to 3, but got {v_level}")
        is_chosen = not {world.RANK, -1}.isdisjoint(integers((0 if ranks is None else ranks,)))
        self._debug_level = v_level if is_chosen else -1

    def __repr__(self) -> str:
        """The modules, with their tensors and settings, and what the last recording passed them."""
        members = [outline(name, module, self._blocks) for name, module in self._modules().items()]
        inputs, outputs = (self._last.inputs, self._last.outputs) if self._last else ([], [])
        heading = f"GRAPH:{self.name}:{type(self).__name__}"
        return section(heading, inputs, [repr(self.config), *members], outputs)
