"""cuDNN's switches, for a block."""

import contextlib
from collections.abc import Iterator

from ofjax.backends import cudnn

enabled = True  # A hint without effect: XLA decides what goes to cuDNN.


@contextlib.contextmanager
def flags(
    enabled: bool = False,
    benchmark: bool = False,
    benchmark_limit: int = 10,
    deterministic: bool = False,
    allow_tf32: bool = True,
) -> Iterator[None]:
    """Set the last two switches inside a block. The others are hints without effect."""
    outer = cudnn.deterministic, cudnn.allow_tf32
    cudnn.deterministic, cudnn.allow_tf32 = deterministic, allow_tf32
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.allow_tf32 = outer
