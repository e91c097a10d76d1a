"""Pallas kernels for Mosaic GPU, forward and backward. `lowerings` says when an op uses one."""
