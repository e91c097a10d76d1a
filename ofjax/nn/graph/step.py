"""One recording of a Graph's `build`, with its accumulation and its update."""

from collections.abc import Callable, Sequence
from typing import Any

from ofjax._tensor import Tensor
from ofjax.core.captured import Captured
from ofjax.core.dispatch import value_of
from ofjax.core.grad_mode import GradMode
from ofjax.core.mutation import write
from ofjax.nn.graph.nesting import Skeleton, flatten, unflatten
from ofjax.nn.graph.training import Trainer


class Step:
    """`build` for one signature of inputs."""

    def __init__(
        self,
        build: Callable[..., Any],
        arguments: Skeleton,
        inputs: Sequence[Tensor],
        trainers: Sequence[Trainer],
        pieces: int,
    ) -> None:
        for tensor in inputs:
            if pieces > 1 and (tensor.ndim == 0 or len(tensor) % pieces):
                raise RuntimeError(
                    f"gradient accumulation over {pieces} steps cuts each input into {pieces} "
                    f"equal pieces along dimension 0, but one has shape {tuple(tensor.shape)}"
                )
        self._arguments, self._trainers, self._pieces = arguments, trainers, pieces
        self._parameters = list(
            dict.fromkeys(p for trainer in trainers for p in trainer.parameters)
        )
        for trainer in trainers:
            trainer.allocate()
        with GradMode(bool(trainers)):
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
        for trainer in self._trainers:
            trainer.record_update()
        return results[:count]

    def _record_piece(self, build: Callable[..., Any], piece: Sequence[Tensor]) -> list[Tensor]:
        """Returns the inputs that `build` wrote to, its outputs, and the gradients."""
        for parameter in self._parameters:
            parameter.grad = None
        before = [value_of(tensor) for tensor in piece]
        args, kwargs = unflatten(self._arguments, iter(piece))
        outputs: list[Tensor] = []
        self._outputs = flatten(build(*args, **kwargs), outputs)
        self._written = [i for i, tensor in enumerate(piece) if value_of(tensor) is not before[i]]
        self._trained = [parameter for parameter in self._parameters if parameter.grad is not None]
        if self._trainers and not self._trained:
            raise RuntimeError(
                "this Graph has an optimizer, but build gave none of its parameters a gradient. "
                "Call loss.backward() in build."
            )
        return [*(piece[i] for i in self._written), *outputs, *(p.grad for p in self._trained)]

    def __call__(self, inputs: Sequence[Tensor]) -> Any:
        for position in self._written:
            if sum(tensor._storage is inputs[position]._storage for tensor in inputs) > 1:
                raise RuntimeError("build writes to an input that shares memory with another one")
        results = iter(self.captured(*inputs))
        for position in self._written:
            write(inputs[position], value_of(next(results)))
        return unflatten(self._outputs, results)
