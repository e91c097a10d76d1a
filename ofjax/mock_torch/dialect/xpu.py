"""Intel's GPUs, which libraries ask about."""


def is_available() -> bool:
    """False: "xpu" is no device of ofjax's."""
    return False


def device_count() -> int:
    """0."""
    return 0


is_current_stream_capturing = is_available
