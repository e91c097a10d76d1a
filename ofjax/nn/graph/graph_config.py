"""A Graph's settings."""

import operator


class GraphConfig:
    """The settings of a Graph, as `graph.config`. They are fixed at its first call."""

    def __init__(self) -> None:
        self._accumulation_steps = 1
        self._is_fixed = False

    def set_gradient_accumulation_steps(self, value: int) -> None:
        """Run `build` on this many pieces of each input, and update once, with their mean gradient.

        The inputs are cut along their first dimension, and the outputs are joined along it.
        """
        if self._is_fixed:
            raise RuntimeError("a Graph's config cannot change after its first call")
        if operator.index(value) < 1:
            raise ValueError(f"gradient accumulation needs at least 1 step, but got {value}")
        self._accumulation_steps = operator.index(value)

    def allow_fuse_add_to_output(self, mode: bool = True) -> None:
        """A hint without effect: XLA decides what to fuse."""

    allow_fuse_cast_scale = allow_fuse_add_to_output
    allow_fuse_model_update_ops = allow_fuse_add_to_output
