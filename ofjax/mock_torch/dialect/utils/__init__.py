"""What only PyTorch has under `utils`."""
