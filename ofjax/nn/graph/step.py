"""One recording of a Graph's `build`, with its accumulation and its update."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from ofjax._tensor import Tensor
from ofjax.core.autocast import autocast
from ofjax.core.captured import Captured
from ofjax.core.context import context
from ofjax.core.dispatch import value_of
from ofjax.core.grad_mode import GradMode
from ofjax.core.mutation import write
from ofjax.core.nesting import Skeleton, flatten, leaves, unflatten
from ofjax.functions.printing import summaries
from ofjax.nn.graph.graph_config import GraphConfig
from ofjax.nn.graph.training import Training


class Step:
    """`build` for one signature of inputs. `inputs`, `outputs` and `operators` describe it."""

    def __init__(
        self,
        build: Callable[..., Any],
        arguments: Skeleton,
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
        self._arguments, self._config, self._pieces = arguments, config, pieces
        self.training, self._parameters = training, training.parameters
        self.inputs = summaries(inputs)
        training.allocate()
        with GradMode(config.training):
            self.captured = Captured(
                lambda *batch: self._record_step(build, batch), [t._spec for t in inputs]
            )

    def _record_step(self, build: Callable[..., Any], batch: Sequence[Tensor]) -> list[Tensor]:
        if self._pieces == 1:
            results = self._record_piece(build, batch)
        else:
            loop = Captured(
                lambda *piece: self._record_piece(build, piece),
                [tensor._spec for tensor in batch],
                repeats=self._pieces,
                summed=lambda: len(self._trained),
            )
            results = loop(*batch)
        count = len(results) - len(self._trained)
        for parameter in self._parameters:
            parameter.grad = None
        for parameter, total in zip(self._trained, results[count:]):
            parameter.grad = total if self._pieces == 1 else total / self._pieces
        self.training.record_update()
        return results[:count]

    def _record_piece(self, build: Callable[..., Any], piece: Sequence[Tensor]) -> list[Tensor]:
        """Returns the inputs that `build` wrote to, its outputs, and the gradients."""
        for parameter in self._parameters:
            parameter.grad = None
        before = [value_of(tensor) for tensor in piece]
        homes = [tensor.detach() for tensor in piece]
        args, kwargs = unflatten(self._arguments, iter(piece))
        outputs: list[Tensor] = []
        self._outputs = self._call(build, args, kwargs, outputs)
        # An input that was reshaped in place has had no element moved.
        piece = [home if home._storage is t._storage else t for home, t in zip(homes, piece)]
        self._written = [i for i, tensor in enumerate(piece) if value_of(tensor) is not before[i]]
        self._trained = [parameter for parameter in self._parameters if parameter.grad is not None]
        if self._config.training and not self._trained:
            raise RuntimeError(
                "this Graph has an optimizer, but build gave none of its parameters a gradient. "
                "Call loss.backward() in build."
            )
        return [*(piece[i] for i in self._written), *outputs, *(p.grad for p in self._trained)]

    def _call(
        self, build: Callable[..., Any], args: tuple, kwargs: dict, outputs: list[Tensor]
    ) -> Skeleton:
        """Run `build` under the Graph's precision and loss scale, and note what it recorded."""
        half, capture = self._config._half, context.capture
        assert capture is not None
        with contextlib.ExitStack() as stack:
            for kind in ("cpu", "cuda") if half else ():
                stack.enter_context(autocast(kind, half))
            stack.callback(setattr, context, "loss_scale", context.loss_scale)
            context.loss_scale = self.training.loss_scale
            skeleton = flatten(build(*args, **kwargs), outputs)
        # Unless the model or its inputs are in half precision themselves, autocast must not show.
        given = [storage.value.spec.dtype for storage in capture.placeholders]
        given += [
            leaf.dtype.numpy for _, leaf in leaves((args, kwargs)) if isinstance(leaf, Tensor)
        ]
        if half is not None and half.numpy not in given:
            outputs[:] = [output.float() if output.dtype is half else output for output in outputs]
        outputs[:] = [output.detach().clone() for output in outputs]  # As before the update.
        self.outputs = summaries(outputs)
        self.operators = [
            f"(OPERATOR:{kernel.name}:{list(kernel.inputs)} -> {list(kernel.outputs)})"
            for kernel, _, _ in capture.recording.entries
        ]
        return skeleton

    def __call__(self, inputs: Sequence[Tensor]) -> Any:
        for position in self._written:
            if sum(tensor._storage is inputs[position]._storage for tensor in inputs) > 1:
                raise RuntimeError("build writes to an input that shares memory with another one")
        results = iter(self.captured(*inputs))
        for position in self._written:
            write(inputs[position], value_of(next(results)))
        return unflatten(self._outputs, results)
