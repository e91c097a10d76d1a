"""PyTorch's DataPipes, which ofjax lacks."""
