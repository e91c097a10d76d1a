"""A function of tensors as a JAX function, whose derivatives are the tape's.

JAX's own would know nothing of `detach`, hooks and `autograd.Function`. Each derivative is again
a function of tensors, recorded when it is first needed, so this holds for any order.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import jax
from jax import Array
from jax.custom_derivatives import SymbolicZero, zero_from_primal

from ofjax._tensor import Tensor
from ofjax.autograd.products import pulled, pushed, variables
from ofjax.core.context import context
from ofjax.core.dispatch.bound_op import pull, substitute
from ofjax.core.dispatch.dispatcher import value_of
from ofjax.core.staging.capture import Capture
from ofjax.core.staging.halves import BackwardPass, halves
from ofjax.core.staging.staged_function import Arguments, JaxFunction, Results
from ofjax.core.tensor.base import wrap
from ofjax.engine.place import BROADCAST, PARTIAL, GlobalLayout
from ofjax.engine.value import Spec
from ofjax.functions.global_tensors import placed
from ofjax.interop.linear_map import linear_map

TensorFunction = Callable[..., Sequence[Tensor]]
Maker = Callable[[], TensorFunction]
"""Gives a function for one recording, which may leave stand-ins in whatever that holds."""


class _Recording:
    """One run of a function, and if there are `wanted` inputs, of its backward pass.

    Attributes:
        backward: From seeds and residuals, to the gradients of the wanted inputs.
        seeds: By its position, the spec of each output that is on the tape.
        error_factories: What makes the exception for each check that the fault may name.
    """

    def __init__(
        self, make: Maker, specs: Sequence[Spec], wanted: Sequence[int], autocast: Any
    ) -> None:
        function, capture = make(), Capture()
        with contextlib.ExitStack() as stack:
            for name, setting in (("exact_sizes", True), ("autocast", autocast)):
                stack.callback(setattr, context, name, getattr(context, name))
                setattr(context, name, setting)
            inputs, outputs = capture.record(lambda *x: self._record(function, x, wanted), specs)
        _require_pure(capture)
        check = capture.recording.check
        self.error_factories = check.error_factories if self._fault and check else []
        self.key_count = len(capture.fed)
        read = [storage for storage in capture.placeholders if storage not in capture.born]
        arguments = Arguments(inputs, capture.fed, fixed=[capture.placeholders[s] for s in read])
        results, fixed = Results(outputs, fault=self._fault), [s.load() for s in read]
        self._forward, self.backward = halves(
            capture.recording, arguments, results, self._backward, fixed
        )
        del self._backward, self._fault  # JAX keeps this object, which must not keep the values.

    def _record(
        self, function: TensorFunction, inputs: Sequence[Tensor], wanted: Sequence[int]
    ) -> list[Tensor]:
        """Record both passes, and return the results as they were before the second."""
        assert context.capture is not None
        recording = context.capture.recording
        chosen, results = _evaluated(function, inputs, wanted)
        taped = {i: result for i, result in enumerate(results) if result.requires_grad}
        results = [wrap(value_of(result)) for result in results]
        self.seeds = {position: output._spec for position, output in taped.items()}
        self._fault = [recording.check.fault] if recording.check else []
        start, seeds = len(recording.entries), list(map(recording.placeholder, self.seeds.values()))
        grads = pulled(list(taped.values()), chosen, list(map(wrap, seeds)), False)
        self._backward = BackwardPass(start, seeds, [value_of(_summed(grad)) for grad in grads])
        return results

    def forward(self, given: Arguments) -> Results:
        """From inputs and keys, to outputs, residuals and any fault."""
        # A derivative draws what the function drew, and then what its backward passes draw.
        keys = list(itertools.islice(itertools.cycle(given.feeds), self.key_count))
        return self._forward(Arguments(given.inputs, keys))


def _require_pure(capture: Capture) -> None:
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


def _evaluated(
    function: TensorFunction, inputs: Sequence[Tensor], wanted: Sequence[int]
) -> tuple[Sequence[Tensor], list[Tensor]]:
    """The wanted inputs on the tape, and the results from copies that the function may write to."""
    with variables([inputs[position] for position in wanted], True) as chosen:
        copies = [tensor.clone() for tensor in substitute(inputs, wanted, chosen)]
        return chosen, list(map(_summed, function(*copies)))


def _summed(tensor: Tensor) -> Tensor:
    """The tensor without partial sums, which a JAX array cannot have."""
    if not isinstance(place := tensor._place, GlobalLayout):
        return tensor
    return placed(tensor, place.replacing(PARTIAL, BROADCAST))


class _Differentiable:
    """A function of tensors with JAX's rules for its derivatives by the `wanted` inputs.

    `seeds` has, by position, the specs of the outputs that can have a derivative.
    `evaluate` is a shortcut to its values, which may use residuals as the state of its arguments.
    """

    def __init__(
        self,
        make: Maker,
        specs: Sequence[Spec],
        wanted: Sequence[int],
        seeds: dict[int, Spec],
        autocast: Any,
        evaluate: JaxFunction | None = None,
    ) -> None:
        self._make, self._specs, self._wanted = make, list(specs), list(wanted)
        self._seeds, self._autocast = seeds, autocast
        self._from_residuals: JaxFunction | None = None
        self._pushforwards: dict[tuple[int, ...], _Differentiable] = {}
        self.call = jax.custom_jvp(evaluate or (lambda given: self._recording.forward(given)))
        self.call.defjvp(self._jvp, symbolic_zeros=True)

    @cached_property
    def _recording(self) -> _Recording:
        return _Recording(self._make, self._specs, (), self._autocast)

    def _jvp(self, primals: tuple[Arguments], tangents: tuple[Arguments]) -> tuple[Results, Any]:
        (given,), directions = primals, tangents[0].inputs
        found = self.call(given)
        zeros = zero_from_primal(found, symbolic_zeros=True)
        moving = tuple(i for i in self._wanted if type(directions[i]) is not SymbolicZero)
        if not (moving and self._seeds):
            return found, zeros
        fixed, structure = jax.tree.flatten(given._replace(state=found.state))

        def product(derivative: _Differentiable, fixed: Sequence[Array], vector: Any) -> Any:
            at = jax.tree.unflatten(structure, fixed)
            return derivative.call(at._replace(inputs=[*at.inputs, *vector])).outputs

        def push(fixed: Sequence[Array], vector: Sequence[Array]) -> Sequence[Array]:
            return product(self._pushforward(moving), fixed, vector)

        def transpose(fixed: Sequence[Array], vector: Sequence[Array]) -> list[Array]:
            grads = pull(lambda seeds: product(self._pullback, fixed, seeds), vector)
            return [grads[self._wanted.index(position)] for position in moving]

        types = [zeros.outputs[position].aval for position in self._seeds]
        changes = linear_map(push, transpose, fixed, [directions[i] for i in moving], types)
        return found, zeros._replace(outputs=substitute(zeros.outputs, list(self._seeds), changes))

    def _derivative(
        self,
        product: Callable[..., Sequence[Tensor]],
        by: Sequence[int],
        vector: Sequence[Spec],
        results: Sequence[Spec],
        evaluate: JaxFunction | None = None,
    ) -> _Differentiable:
        """The function from the inputs and a vector, to `pulled` or `pushed` of that `by` some."""
        count = len(self._specs)

        def derivative(function: TensorFunction, *tensors: Tensor) -> Sequence[Tensor]:
            # All the wanted inputs, so that the function runs as in its first recording.
            taped, outputs = _evaluated(function, tensors[:count], self._wanted)
            chosen = [taped[self._wanted.index(position)] for position in by]
            return product([outputs[i] for i in self._seeds], chosen, tensors[count:], True)

        def make() -> TensorFunction:
            return partial(derivative, self._make())

        wanted = [*self._wanted, *range(count, count + len(vector))]
        specs, seeds = [*self._specs, *vector], dict(enumerate(results))
        return _Differentiable(make, specs, wanted, seeds, self._autocast, evaluate)

    def _pushforward(self, moving: tuple[int, ...]) -> _Differentiable:
        if moving not in self._pushforwards:
            vector, results = [self._specs[i] for i in moving], list(self._seeds.values())
            self._pushforwards[moving] = self._derivative(pushed, moving, vector, results)
        return self._pushforwards[moving]

    @cached_property
    def _pullback(self) -> _Differentiable:
        vector, results = list(self._seeds.values()), [self._specs[i] for i in self._wanted]
        return self._derivative(pulled, self._wanted, vector, results, self._from_residuals)


class TapedFunction(_Differentiable):
    """Records a function with its backward pass, so that a gradient repeats none of its work.

    Attributes:
        key_count: How many random keys a call takes.
        error_factories: What makes the exception for each check that a fault may name.
    """

    def __init__(self, make: Maker, specs: Sequence[Spec], wanted: Sequence[int]) -> None:
        recording = _Recording(make, specs, wanted, context.autocast)
        super().__init__(make, specs, wanted, recording.seeds, context.autocast, recording.forward)
        self.key_count, self.error_factories = recording.key_count, recording.error_factories
        self._from_residuals = lambda given: recording.backward(
            Arguments(given.inputs[len(specs) :], state=given.state)
        )
        self._compiled = jax.jit(lambda given: self.call(given)._replace(state=()))

    def __call__(self, inputs: Sequence[Array], keys: Sequence[Array]) -> Results:
        """The outputs, and any fault."""
        return self._compiled(Arguments(list(inputs), keys))
