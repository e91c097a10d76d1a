"""One recording of a Graph's `build`, with its accumulation and its update."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from ofjax._tensor import Tensor
from ofjax.amp.loss_scaling import LossScaling
from ofjax.core import trees
from ofjax.core.autodiff.grad_mode import GradMode
from ofjax.core.autodiff.row_gradients import RowGradient, rows_in, stored_elements
from ofjax.core.context import context
from ofjax.core.device import Device
from ofjax.core.dispatch.autocast import autocast
from ofjax.core.dispatch.dispatcher import value_of
from ofjax.core.dtype import DType
from ofjax.core.spmd.deferred_sums import as_partial_sums
from ofjax.core.staging.staged_call import StagedCall
from ofjax.core.tensor.base import wrap
from ofjax.core.tensor.mutation import write
from ofjax.core.trees import Frame
from ofjax.engine.place import Location
from ofjax.functions.global_tensors import placed
from ofjax.functions.gradients import clear_grads
from ofjax.functions.printing import summaries
from ofjax.nn.graph.graph_config import GraphConfig
from ofjax.nn.graph.micro_batches import MicroBatches
from ofjax.nn.graph.shadows import Shadows
from ofjax.nn.graph.sparse_results import SparseResults, as_tensors
from ofjax.nn.graph.training import Training

_CONSTANTS = (int, float, str, np.generic, DType, Device)


def _split_tensors(tree: Any) -> tuple[Frame, list[Tensor]]:
    """The tensors among `build`'s arguments or results, and all else, which must not change."""
    frame, tensors = trees.split(tree, Tensor)
    for leaf in [constant.value for constant in frame.leaves if constant]:
        if not isinstance(leaf, _CONSTANTS):
            raise TypeError(
                "a recorded function takes and returns tensors, numbers, strings and None, nested "
                f"in tuples, lists, dicts and dataclasses, but got a {type(leaf).__name__}"
            )
    return frame, tensors


def split_arguments(args: tuple, kwargs: dict[str, Any]) -> tuple[Frame, Sequence[Tensor]]:
    """The frame and the tensors of a call. Most pass only tensors, which need no flattening."""
    if kwargs or not all(isinstance(arg, Tensor) for arg in args):
        return _split_tensors((args, kwargs))
    return _frame_of_positional(len(args)), args


@cache
def _frame_of_positional(count: int) -> Frame:
    return trees.split(((0,) * count, {}), int)[0]


class Step:
    """`build` for one signature of inputs.

    Attributes:
        arguments, results: The frames of a call and of what it returns.
        specs, autocast: Those of the inputs, and the caller's autocast.
        inputs, outputs, operators: What describes it, as text.
    """

    def __init__(
        self,
        build: Callable[..., Any],
        arguments: Frame,
        inputs: Sequence[Tensor],
        training: Training,
        config: GraphConfig,
    ) -> None:
        pieces = config._accumulation_steps if config.training else 1
        for tensor in inputs:
            if pieces > 1 and (tensor.ndim == 0 or len(tensor) % pieces):
                raise RuntimeError(
                    f"gradient accumulation over {pieces} steps cuts each input into {pieces} "
                    f"equal pieces along dimension 0, but one has shape {tuple(tensor.shape)}"
                )
        self.arguments, self._config, self._pieces = arguments, config, pieces
        self.autocast = context.autocast
        self.training, self._parameters = training, training.parameters
        self.specs, self.inputs = [tensor._spec for tensor in inputs], summaries(inputs)
        training.prepare()
        with GradMode(config.training):
            self.staged = StagedCall(
                lambda *batch: self._record_step(build, batch),
                self.specs,
                adapt=config._adapt,
            )

    def _record_step(self, build: Callable[..., Any], batch: Sequence[Tensor]) -> list[Tensor]:
        record = self._record_piece if self._pieces == 1 else self._record_loop
        results, grads = record(build, batch)
        clear_grads(self._parameters, set_to_none=True)
        for parameter, grad in zip(self._trained, grads):
            parameter._grad = grad  # Under ZeRO, its sbp is not the parameter's.
        self.training.record_update()
        external = {p: rows for p in self._trained if (rows := rows_in(p._grad)) and rows.table}
        self._tables = SparseResults(external.values())
        self._stand_ins, self._shadows = list(external), Shadows()
        return as_tensors(external.values()) + self._shadows.recorded(results)

    def _record_loop(
        self, build: Callable[..., Any], batch: Sequence[Tensor]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """`_record_piece` for all the pieces: the results joined, and the gradients averaged.

        Dense gradients are summed over the loop. Sparse ones are joined, as results are.
        """
        micro = MicroBatches(batch, self._pieces)
        homes: list[Location] = []
        is_sparse: list[bool] = []
        listing = SparseResults([])

        def body(*piece: Tensor) -> list[Tensor]:
            nonlocal listing
            results, grads = self._record_piece(build, micro.as_given(piece))
            is_sparse[:] = [rows_in(grad) is not None for grad in grads]
            sparse = list(filter(None, map(rows_in, grads)))
            listing = SparseResults(sparse)
            grads = [grad for grad in grads if rows_in(grad) is None]
            results = micro.joinable(as_tensors(sparse) + results)
            homes[:] = [grad._place for grad in grads]
            assert context.capture is not None
            values = list(map(value_of, grads))
            sums = as_partial_sums(values, context.capture.recording, self._pieces)
            return [*results, *map(wrap, sums)]

        specs = [tensor._spec for tensor in micro.batch]
        loop = StagedCall(body, specs, self._pieces, lambda: len(homes), self._config._adapt)
        results = loop(*micro.batch)
        count = len(results) - len(homes)
        dense = (placed(grad, home) / self._pieces for grad, home in zip(results[count:], homes))
        sums, results = listing.taken(micro.as_returned(results[:count]))
        sparse = (each.mapped(lambda rows: rows / self._pieces) for each in sums)
        return results, [next(sparse if flag else dense) for flag in is_sparse]

    def _record_piece(
        self, build: Callable[..., Any], piece: Sequence[Tensor]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Returns the inputs that `build` wrote to and its outputs, and then the gradients."""
        clear_grads(self._parameters, set_to_none=True)
        assert context.capture is not None
        context.capture.sparse_parameters = self.training.sparse_parameters
        before = [value_of(tensor) for tensor in piece]
        homes = [tensor.detach() for tensor in piece]
        args, kwargs = self.arguments.filled(piece)
        with self.training.zero.gathered(), self._precision():
            self.results, outputs = _split_tensors(build(*args, **kwargs))
            outputs = [output.detach().clone() for output in outputs]  # As before the update.
        outputs = self._widened(outputs, piece)
        self.outputs, self._entries = summaries(outputs), list(context.queue.entries)
        # An input that was reshaped in place has had no element moved.
        piece = [home if home._storage is t._storage else t for home, t in zip(homes, piece)]
        self._written = [i for i, tensor in enumerate(piece) if value_of(tensor) is not before[i]]
        self._trained = [
            p for p in self._parameters if p.grad is not None and stored_elements([p.grad])
        ]
        if self._config.training and all(p.grad is None for p in self._parameters):
            raise RuntimeError(
                "this Graph has an optimizer, but build gave none of its parameters a gradient. "
                "Call loss.backward() in build."
            )
        shard = self.training.zero.shard
        grads = [p.grad if rows_in(p.grad) else shard(p.grad, stage=2) for p in self._trained]
        return [*(piece[i] for i in self._written), *outputs], grads

    @contextlib.contextmanager
    def _precision(self) -> Iterator[None]:
        """The Graph's autocast and loss scale."""
        with contextlib.ExitStack() as stack:
            for kind in ("cpu", "cuda") if self._config._half else ():
                stack.enter_context(autocast(kind, self._config._half))
            if (scale := self.training.loss_scale) is not None:
                stack.callback(setattr, context, "around_backward", context.around_backward)
                context.around_backward = LossScaling(scale)
            yield

    def _widened(self, outputs: list[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
        """Autocast must not show, unless the model or its inputs are in half precision."""
        half, capture = self._config._half, context.capture
        assert capture is not None
        given = [storage.value.spec.dtype for storage in capture.placeholders]
        if half is None or half.numpy in given or any(x.dtype is half for x in inputs):
            return outputs
        return [output.float() if output.dtype is half else output for output in outputs]

    @property
    def operators(self) -> list[str]:
        return [
            f"(OPERATOR:{kernel.name}:{list(kernel.inputs)} -> {list(kernel.outputs)})"
            for kernel, _, _ in self._entries
        ]

    def __call__(self, inputs: Sequence[Tensor]) -> tuple[Any, dict[Tensor, RowGradient]]:
        """What `build` returned, and the gradients that are left to apply to external tables."""
        for position in self._written:
            if sum(tensor._storage is inputs[position]._storage for tensor in inputs) > 1:
                raise RuntimeError("build writes to an input that shares memory with another one")
        gradients, rest = self._tables.taken(self.staged(*inputs))
        results = iter(self._shadows.attached(rest))
        for position in self._written:
            write(inputs[position], value_of(next(results)))
        return self.results.filled(results), dict(zip(self._stand_ins, gradients))
