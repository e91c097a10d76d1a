"""The default generator's functions, and a block that leaves it as it was."""

import contextlib
from collections.abc import Iterable, Iterator

from ofjax.core.device import DeviceLike
from ofjax.core.generator import (
    default_generator as default_generator,
    get_rng_state as get_rng_state,
    initial_seed as initial_seed,
    manual_seed as manual_seed,
    seed as seed,
    set_rng_state as set_rng_state,
)


@contextlib.contextmanager
def fork_rng(
    devices: Iterable[DeviceLike] | None = None, enabled: bool = True, device_type: str = "cuda"
) -> Iterator[None]:
    """Undo the block's draws at its end. All devices share one generator, so naming them is a hint.

    >>> with flow.random.fork_rng():
    ...     first = flow.rand(2)
    >>> flow.equal(first, flow.rand(2))
    True
    """
    state = get_rng_state()
    try:
        yield
    finally:
        if enabled:
            set_rng_state(state)
