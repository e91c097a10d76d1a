"""What libraries ask of CUDA beyond OneFlow's names."""

from ofjax import cuda


def is_current_stream_capturing() -> bool:
    """False: there are no CUDA graphs."""
    return False


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether there is a GPU. XLA computes in bfloat16 on any."""
    return cuda.is_available()


is_initialized = cuda.is_available
