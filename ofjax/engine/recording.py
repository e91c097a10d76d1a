"""A queue that is never run, but turned into a function: the recorder behind `nn.Graph`."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from ofjax.engine.kernel import Kernel
from ofjax.engine.program import needed_for, replay
from ofjax.engine.queue import Queue
from ofjax.engine.user_line import users_line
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
            f"{users_line()}: a tensor's values cannot be read inside an nn.Graph's build, which "
            "is recorded once and replayed. That rules out item(), numpy(), `if tensor` and "
            "indexing by a mask. Use flow.where, or return the tensor and read it after the call."
        )

    def read_from_before(
        self, start: int, results: Sequence[Value], unless: Sequence[Value]
    ) -> list[Value]:
        """The placeholders and earlier results that the entries from `start` on need for these."""
        later = needed_for(map(self.slot_of, results), self.entries[start:])
        specs = {s: spec for entry in later for s, spec in zip(entry.sources, entry.kernel.inputs)}
        excluded = {value.slot for value in unless}.union(*[entry.targets for entry in later])
        wanted = [slot for slot in specs if self.slots[slot] is None and slot not in excluded]
        return [Value(specs[slot], None, self, slot) for slot in wanted]

    def as_function(
        self, parameters: Sequence[Value], results: Sequence[Value], start: int = 0
    ) -> tuple[Callable[..., list], list[Value]]:
        """Seal the recording. Return a pure function, and the constants that it takes last.

        The function takes and returns arrays in logical order. It begins at the entry `start`.
        """
        outputs = [(self.slot_of(value), value.spec.order) for value in results]
        entries = needed_for([slot for slot, _ in outputs], self.entries[start:])
        arguments = [(value.slot, value.spec.order) for value in parameters]
        arguments += [(slot, value.spec.order) for value, slot in self.inputs.items()]
        scalars = {slot: item for slot, item in enumerate(self.slots) if isinstance(item, Number)}
        self.sealed = True

        def function(*arrays: Any) -> list:
            slots = {slot: np.asarray(x) for slot, x in scalars.items()}
            for (slot, order), array in zip(arguments, arrays):
                slots[slot] = rearrange(array, None, order)
            replay(entries, slots)
            return [rearrange(slots[slot], order, None) for slot, order in outputs]

        return function, list(self.inputs)
