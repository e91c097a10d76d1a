"""Makes sure of a program's memory before its launch, which would use up its donated inputs."""

import jax
import jax.numpy as jnp
import numpy as np

from ofjax.engine import heap, runtime
from ofjax.engine.value import Location

_WORTH_ASKING = 2**25
_MIB = 2**20


class OutOfMemoryError(RuntimeError):
    """An accelerator has no room for a program. What that would have written keeps its value."""


class Room:
    """The bytes that a program needs beyond its arguments."""

    def __init__(self, place: Location, size: int) -> None:
        self._place, self._size = place, size
        self._is_heap = runtime.platform_of(place.kind) == "cpu"
        self._fitted_beside = -1

    def make(self) -> None:
        """Raise `MemoryError`, or on an accelerator `OutOfMemoryError`, unless they can be had."""
        if self._is_heap:
            if self._size > _WORTH_ASKING:
                heap.make_room(self._size)
            return
        figures = runtime.memory_figures(self._place)
        used, limit = figures.get("bytes_in_use", 0), figures.get("bytes_limit", np.inf)
        # Enough bytes may be free and yet be in pieces, or taken by another process. Trying waits
        # for the device, so it is done only when more is in use than ever before.
        is_doubtful = self._size > _WORTH_ASKING and used > self._fitted_beside
        if used + self._size > limit or (is_doubtful and not self._can_be_allocated()):
            raise OutOfMemoryError(
                f"{self._place.kind} out of memory: {self._size / _MIB:,.0f} MiB more are needed, "
                f"beside the {used / _MIB:,.0f} MiB in use, of {limit / _MIB:,.0f} MiB. Try a "
                "smaller batch, gradient accumulation or checkpointing."
            )
        self._fitted_beside = max(self._fitted_beside, used)

    def _can_be_allocated(self) -> bool:
        # A few sizes serve all programs, since each size is compiled.
        granule = 2 ** (self._size.bit_length() - 5)
        size = self._size - self._size % granule + granule
        try:
            with jax.ensure_compile_time_eval():
                jnp.zeros(
                    size, np.uint8, device=runtime.jax_device(self._place)
                ).block_until_ready()
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            return False
        return True
