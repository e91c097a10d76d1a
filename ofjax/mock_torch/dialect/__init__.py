"""PyTorch's names where they are not OneFlow's. These files mirror `torch`, and this is its top."""

__version__ = "2.13.0"
