"""PyTorch's paths to the loader's parts."""
