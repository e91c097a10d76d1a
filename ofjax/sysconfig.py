"""What this installation can do, and what a compiler needs for a custom op."""

from ofjax import cuda
from ofjax.framework.sysconfig import (
    get_compile_flags as get_compile_flags,
    get_include as get_include,
    get_lib as get_lib,
)


def with_cuda() -> bool:
    """Whether there is a device for "cuda"."""
    return cuda.is_available()


def with_rdma() -> bool:
    """False: ofjax has no transport of its own. NCCL may use RDMA by itself."""
    return False


def with_mlir() -> bool:
    """False: OneFlow's MLIR passes, and their switches, do not exist here."""
    return False
