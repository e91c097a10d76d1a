"""A function of tensors as a JAX function, whose gradient is the tape's.

JAX's own gradient would know nothing of `detach`, hooks and `autograd.Function`.
"""

import contextlib
from collections.abc import Callable, Sequence

from ofjax._tensor import Tensor
from ofjax.core.autodiff.grad_mode import GradMode
from ofjax.core.context import context
from ofjax.core.dispatch.dispatcher import value_of
from ofjax.core.staging.capture import Capture
from ofjax.core.staging.staged_function import Arguments, Results
from ofjax.core.staging.vjp import BackwardPass, with_vjp
from ofjax.core.tensor.base import wrap
from ofjax.engine.place import BROADCAST, PARTIAL, GlobalLayout
from ofjax.engine.value import Spec
from ofjax.functions.global_tensors import placed
from ofjax.functions.gradients import grad


class TapedFunction:
    """Records `function`, which returns its results, and for each input its leaf, if it has one.

    Attributes:
        function: From the inputs, and `key_count` random keys as feeds, to outputs and any fault.
        error_factories: What makes the exception for each check that the fault may name.
    """

    def __init__(
        self,
        function: Callable[..., tuple[list[Tensor], list[Tensor | None]]],
        specs: Sequence[Spec],
    ) -> None:
        capture = self._capture = Capture()
        with GradMode(True), contextlib.ExitStack() as stack:
            stack.callback(setattr, context, "exact_sizes", context.exact_sizes)
            context.exact_sizes = True
            inputs, outputs = capture.record(lambda *given: self._record(*function(*given)), specs)
        if any(storage not in capture.born for storage in capture.written):
            raise RuntimeError(
                "forward writes to a tensor that is neither a parameter nor a buffer, so a pure "
                "function would lose the write. Use register_buffer for it."
            )
        if capture.batch_feeds or capture.lookups:
            raise RuntimeError(
                "a pure function cannot call a reader or a one_embedding table: pass it the batch, "
                "or the rows, instead"
            )
        check = capture.recording.check
        self.error_factories = check.error_factories if self._fault and check else []
        self.key_count = len(capture.fed)
        read = [storage for storage in capture.placeholders if storage not in capture.born]
        arguments = Arguments(inputs, capture.fed, fixed=[capture.placeholders[s] for s in read])
        results, fixed = Results(outputs, fault=self._fault), [s.load() for s in read]
        self.function = with_vjp(capture.recording, arguments, results, self._backward, fixed)

    def _record(self, results: list[Tensor], leaves: list[Tensor | None]) -> list[Tensor]:
        """Record the backward pass too, and return the results as they were before it."""
        recording = self._capture.recording
        results = list(map(_summed, results))
        taped = {i: result for i, result in enumerate(results) if result.requires_grad}
        results = [wrap(value_of(result)) for result in results]
        self._fault = [recording.check.fault] if recording.check else []
        start = len(recording.entries)
        seeds = {i: recording.placeholder(output._spec) for i, output in taped.items()}
        wanted = {i: x for i, x in enumerate(leaves) if x is not None and x.requires_grad}
        given = list(map(wrap, seeds.values()))
        found = grad(list(taped.values()), list(wanted.values()), given, allow_unused=True)
        grads = {i: value_of(_summed(each)) for i, each in zip(wanted, found) if each is not None}
        self._backward = BackwardPass(start, seeds, grads)
        return results


def _summed(tensor: Tensor) -> Tensor:
    """The tensor without partial sums, which a JAX array cannot have."""
    if not isinstance(place := tensor._place, GlobalLayout):
        return tensor
    return placed(tensor, place.replacing(PARTIAL, BROADCAST))
