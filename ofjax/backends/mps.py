"""Apple's GPUs, which scripts ask about before they fall back to the CPU."""


def is_available() -> bool:
    """False: "mps" is no device of ofjax's."""
    return False
