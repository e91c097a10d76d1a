"""What transformers asks for around `vmap`."""

from contextlib import nullcontext

# It lets PyTorch's `vmap` index by a batched scalar, which ofjax's always can.
TransformGetItemToIndex = nullcontext
