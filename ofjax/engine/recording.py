"""A queue that is never run: what `nn.Graph` and `pure` record into."""

from typing import NoReturn

from ofjax.engine.diagnostics.user_line import users_line
from ofjax.engine.kernel import Kernel
from ofjax.engine.pending_check import PendingCheck
from ofjax.engine.place import CPU, META, GlobalLayout, Location, Place
from ofjax.engine.queue import Queue
from ofjax.engine.value import Number, Spec, Value


class Recording(Queue):
    """Records ops on placeholders. Its `inputs` are the constants that they also read.

    Attributes:
        placements: Where the global values that it has met are, as a set in order.
    """

    def __init__(self) -> None:
        super().__init__(CPU)
        self.placements: dict[GlobalLayout, None] = {}

    def _register(self) -> None:
        """A recording is no pending work: `synchronize` has nothing to wait for."""

    def start_check(self, fault: Value) -> PendingCheck:
        """Nor does anyone wait for its check, which each replay makes anew."""
        self.check = PendingCheck(fault, [])
        return self.check

    def accepts(self, kernel: Kernel) -> bool:
        if kernel.place == META:
            return False
        self._note(kernel.place)
        # One program has one device, so CPU ops move to the accelerator.
        if isinstance(kernel.place, Place) and kernel.place != CPU:
            self.place = kernel.place
        return True

    def _note(self, place: Location | None) -> None:
        if isinstance(place, GlobalLayout):
            self.placements[place.whole] = None

    def _fetch(self, value: Value) -> None:
        self._note(value.spec.place)
        if value.spec.place == META:
            value.computed()
        # A value of an enclosing recording stays pending: it becomes an operand there.
        if not isinstance(value.queue, Recording) or value.queue.sealed:
            value.stored()

    def placeholder(self, spec: Spec) -> Value:
        """A value that stands for an argument of the recorded function."""
        self._note(spec.place)
        return Value(spec.logical(), None, self, self.new_slot())

    def launch(self, in_background: bool = False) -> NoReturn:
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

    def scalars(self) -> dict[int, Number]:
        """The Python numbers that ops were given, by slot."""
        return {slot: item for slot, item in enumerate(self.slots) if isinstance(item, Number)}
