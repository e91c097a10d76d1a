"""A captured function, replayed as a single op: once, or in a loop over pieces of its inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp

from ofjax.core.capture import Capture, fresh
from ofjax.core.checks import adopt
from ofjax.core.dispatch import run, value_of
from ofjax.core.mutation import write_storages
from ofjax.core.storage import Storage
from ofjax.core.tensor_base import wrap
from ofjax.engine.queue import LOCK
from ofjax.engine.value import Spec
from ofjax_ops import checks
from ofjax_ops.accumulation import Arrays, accumulate
from ofjax_ops.declaration import Cast, Family, Op

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


class Captured:
    """A recorded function from tensors to tensors. Calling it queues one op, off the tape.

    With `repeats`, the function is recorded on one of that many pieces of each input, cut along
    the first axis, and a call loops over the pieces. `summed()` then says how many of the last
    results are added up over the loop. The others are joined along their first axis.
    """

    def __init__(
        self,
        function: Callable[..., Sequence[Tensor]],
        specs: Sequence[Spec],
        repeats: int = 1,
        summed: Callable[[], int] = lambda: 0,
    ) -> None:
        if repeats > 1:
            specs = [Spec((s.shape[0] // repeats, *s.shape[1:]), s.dtype, s.place) for s in specs]
        capture = Capture()
        inputs, outputs = capture.record(function, specs)
        check = capture.recording.check
        self._written = list(capture.written)
        self._state = list(dict.fromkeys([*capture.written, *capture.placeholders]))
        self._feeds = capture.feeds * repeats
        self._complaints = check.complaints if check else []
        self._place = capture.recording.place
        self._output_count = len(outputs)

        state = [capture.placeholders[storage] for storage in self._state]
        results = [*outputs, *capture.written.values(), *([check.fault] if check else [])]
        replay, self._constants = capture.recording.as_function(
            [*inputs, *capture.fed, *state], results
        )
        if repeats > 1:
            totals = [value.spec for value in outputs[len(outputs) - summed() :]]
            replay = self._looped(replay, len(inputs), len(capture.fed), totals, repeats)

        def graph(*arrays: Any) -> tuple:
            return tuple(replay(*arrays))

        self._op = Op(graph, Family.OTHER, Cast.NONE, complex=True)
        self._departures = self._count_departures()

    def is_stale(self) -> bool:
        """Whether a tensor that the function used has since been given another storage."""
        return self._count_departures() != self._departures

    def _count_departures(self) -> int:
        return sum(map(attrgetter("departures"), self._state))

    def _looped(
        self,
        replay: Callable[..., list],
        input_count: int,
        feed_count: int,
        totals: list[Spec],
        repeats: int,
    ) -> Callable[..., list]:
        state_start = input_count + feed_count * repeats
        state_end = state_start + len(self._written)
        # The loop lives on in the caches of plans, so it must not refer to `self` and its storages.
        output_count, carried_count = self._output_count, len(self._written)
        has_checks = bool(self._complaints)

        def loop(*arrays: Any) -> list:
            def step(
                pieces: Arrays, items: Arrays, carried: Arrays
            ) -> tuple[Arrays, Arrays, Arrays]:
                results = replay(*pieces, *items, *carried[:carried_count], *arrays[state_end:])
                if has_checks:
                    results[-1] = checks.first_fault(carried[-1], results[-1], 0)
                joined = output_count - len(totals)
                return results[:joined], results[joined:output_count], results[output_count:]

            feeds = arrays[input_count:state_start]
            no_fault = [jnp.array([-1, 0], jnp.int64)] if has_checks else []
            joined, sums, state = accumulate(
                step,
                batches=arrays[:input_count],
                per_step=[jnp.stack(feeds[i::feed_count]) for i in range(feed_count)],
                state=[*arrays[state_start:state_end], *no_fault],
                totals=[jnp.zeros(spec.shape, spec.dtype) for spec in totals],
                count=repeats,
            )
            return [*joined, *sums, *state]

        return loop

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        with LOCK:
            results = run(
                self._op,
                *map(value_of, inputs),
                *[number for feed in self._feeds for number in fresh(*feed)],
                *map(Storage.load, self._state),
                *self._constants,
                place=self._place,
            )
            outputs = results[: self._output_count]
            if self._complaints:
                adopt(results[-1], self._complaints, outputs)
            # The recording guarded these writes already.
            write_storages(zip(self._written, results[len(outputs) :]))
        return [wrap(value) for value in outputs]
