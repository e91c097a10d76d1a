"""A queue that is never run, but turned into a function: the recorder behind `nn.Graph`."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from ofjax.engine.kernel import Kernel
from ofjax.engine.program import needed_for, replay
from ofjax.engine.queue import Queue
from ofjax.engine.value import CPU, Number, Spec, Value, rearrange


class Recording(Queue):
    """Records ops on placeholders. Its `inputs` are the constants that they also read."""

    def __init__(self) -> None:
        super().__init__(CPU)

    def _register(self) -> None:
        """A recording is no pending work: `synchronize` has nothing to wait for."""

    def accepts(self, kernel: Kernel) -> bool:
        if kernel.place != CPU:  # One program has one device, so CPU ops move to the accelerator.
            self.place = kernel.place
        return True

    def _fetch(self, value: Value) -> None:
        # A value of an enclosing recording stays pending: it becomes an operand there.
        if not isinstance(value.queue, Recording) or value.queue.sealed:
            value.computed()

    def placeholder(self, spec: Spec) -> Value:
        """A value that stands for an argument of the recorded function."""
        self.slots.append(None)
        return Value(spec.logical(), None, self, len(self.slots) - 1)

    def launch(self) -> NoReturn:
        if self.sealed:
            raise RuntimeError(
                "this tensor was made inside an nn.Graph's build and has no value outside it. "
                "Return it from build to use it."
            )
        raise RuntimeError(
            "a tensor's values cannot be read inside an nn.Graph's build, which is recorded once "
            "and replayed: that rules out item(), numpy(), `if tensor` and indexing by a mask. "
            "Use flow.where, or return the tensor and read it after the call."
        )

    def as_function(
        self, parameters: Sequence[Value], results: Sequence[Value]
    ) -> tuple[Callable[..., list], list[Value]]:
        """Seal the recording. Return a pure function, and the constants that it takes last.

        The function takes and returns arrays in logical order.
        """
        outputs = [(self.slot_of(value), value.spec.order) for value in results]
        entries = needed_for([slot for slot, _ in outputs], self.entries)
        arguments = [(value.slot, None) for value in parameters]
        arguments += [(slot, value.spec.order) for value, slot in self.inputs.items()]  # type: ignore[misc]
        scalars = {slot: item for slot, item in enumerate(self.slots) if isinstance(item, Number)}
        self.sealed = True

        def function(*arrays: Any) -> list:
            slots = {slot: np.asarray(x) for slot, x in scalars.items()}
            for (slot, order), array in zip(arguments, arrays):
                slots[slot] = rearrange(array, None, order)
            replay(entries, slots)
            return [rearrange(slots[slot], order, None) for slot, order in outputs]

        return function, list(self.inputs)
