"""The decorator of functions that only the ONNX exporter would call."""

from collections.abc import Callable


def parse_args(*arg_descriptors: str) -> Callable[[Callable], Callable]:
    """A decorator that changes nothing."""
    return lambda function: function
