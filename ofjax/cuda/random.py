"""Seeds and states for draws on a GPU. All devices share the one default generator."""

from collections.abc import Iterable

from ofjax._tensor import Tensor
from ofjax.core.device import DeviceLike, gpu_of
from ofjax.core.generator import default_generator
from ofjax.cuda.devices import device_count, is_available


def manual_seed(seed: int) -> None:
    """Seed the default generator, if there is a GPU to draw on."""
    if is_available():
        default_generator.manual_seed(seed)


manual_seed_all = manual_seed


def get_rng_state(device: DeviceLike = "cuda") -> Tensor:
    """The default generator's state."""
    gpu_of(device)
    return default_generator.get_state()


def set_rng_state(new_state: Tensor, device: DeviceLike = "cuda") -> None:
    """Go back to a state from `get_rng_state`."""
    gpu_of(device)
    default_generator.set_state(new_state)


def get_rng_state_all() -> list[Tensor]:
    """A state for each GPU."""
    return [default_generator.get_state() for _ in range(device_count())]


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    """Go back to the states from `get_rng_state_all`."""
    for state in new_states:
        default_generator.set_state(state)
