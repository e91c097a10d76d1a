"""What libraries tell PyTorch's ONNX exporter as they are imported. It never runs here."""

from collections.abc import Callable


def register_custom_op_symbolic(
    symbolic_name: str, symbolic_fn: Callable, opset_version: int
) -> None:
    """A hint without effect."""


def is_in_onnx_export() -> bool:
    """False."""
    return False
