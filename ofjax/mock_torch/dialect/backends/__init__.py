"""PyTorch's further backends."""
