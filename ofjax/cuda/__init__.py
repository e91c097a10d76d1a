"""JAX's GPUs, under OneFlow's name for them."""

from ofjax.core import generator
from ofjax.cuda import amp
from ofjax.engine import queue, runtime


def device_count() -> int:
    """How many GPUs JAX sees. Asking starts the XLA runtime."""
    return runtime.device_count("cuda")


def is_available() -> bool:
    """Whether tensors can be put on "cuda"."""
    return device_count() > 0


def manual_seed(seed: int) -> None:
    """Seed the default generator, which all devices share, if there is a GPU to draw on."""
    if is_available():
        generator.manual_seed(seed)


manual_seed_all = manual_seed
synchronize = queue.synchronize
