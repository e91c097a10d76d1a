"""JAX's GPUs, under OneFlow's name for them."""

from ofjax.engine import runtime


def device_count() -> int:
    """How many GPUs JAX sees. Asking starts the XLA runtime."""
    return runtime.device_count("cuda")


def is_available() -> bool:
    """Whether tensors can be put on "cuda"."""
    return device_count() > 0
