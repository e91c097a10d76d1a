"""PyTorch's choice among attention kernels. Here it is a hint, since all give the same result."""

import contextlib
import enum
from collections.abc import Iterator


class SDPBackend(enum.Enum):
    """The kernels that PyTorch has."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


@contextlib.contextmanager
def sdpa_kernel(
    backends: SDPBackend | list[SDPBackend], set_priority: bool = False
) -> Iterator[None]:
    """A block without effect: ofjax picks the kernel by the device and the sizes."""
    listed = backends if isinstance(backends, list | tuple) else [backends]
    if not all(isinstance(backend, SDPBackend) for backend in listed):
        raise TypeError(f"sdpa_kernel takes an SDPBackend or a list of them, not {backends!r}")
    yield
