"""PyTorch's names for `backends.cudnn.deterministic`, which here covers every op."""

from ofjax.backends import cudnn


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Have every op on a GPU repeat its bits, as those on the CPU always do.

    Each op has such a form, so there is nothing for `warn_only` to change.
    """
    cudnn.deterministic = mode


def are_deterministic_algorithms_enabled() -> bool:
    """Whether `use_deterministic_algorithms` is on."""
    return cudnn.deterministic
