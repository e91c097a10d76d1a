"""A Graph's settings."""

import operator

from ofjax.core import dtype as dtypes
from ofjax.core.autocast import require_half
from ofjax.core.dtype import DType

_ORDERINGS = ("MemoryFirst", "SpeedFirst", "OverlapCpuGpu", "DelayShortGpu", "Disable")
_MEMORY_MODES = (
    "DisableAutoMemory",
    "SlightMemoryDown",
    "ModerateMemoryDown",
    "HeavyMemoryDown",
    "AdaptiveMemory",
)


class GraphConfig:
    """The settings of a Graph, as `graph.config`. They are fixed at its first call.

    Attributes:
        training: Whether the Graph has an optimizer.
    """

    training = False

    def __init__(self) -> None:
        self._accumulation_steps = 1
        self._half: DType | None = None
        self._is_fixed = False

    def _require_open(self) -> None:
        if self._is_fixed:
            raise RuntimeError("a Graph's settings cannot change after its first call")

    def set_gradient_accumulation_steps(self, value: int) -> None:
        """Run `build` on this many pieces of each input, and update once, with their mean gradient.

        The inputs are cut along their first dimension, and the outputs are joined along it.
        """
        self._require_open()
        if operator.index(value) < 1:
            raise ValueError(f"gradient accumulation needs at least 1 step, but got {value}")
        self._accumulation_steps = operator.index(value)

    def enable_amp(self, mode: bool = True, *, dtype: DType = dtypes.float16) -> None:
        """Run `build` under `flow.autocast`, on every device, and widen its outputs to float32."""
        self._require_open()
        self._half = require_half(dtype) if mode else None

    def allow_fuse_add_to_output(self, mode: bool = True) -> None:
        """A hint without effect: XLA decides what to fuse, and how to lay out memory."""

    allow_fuse_cast_scale = allow_fuse_add_to_output
    allow_fuse_model_update_ops = allow_fuse_add_to_output
    enable_choose_best_memory_allocation = allow_fuse_add_to_output
    enable_compress_memory = allow_fuse_add_to_output
    enable_cudnn_conv_heuristic_search_algo = allow_fuse_add_to_output
    enable_fused_model_update_cast = allow_fuse_add_to_output
    enable_multi_tensor_update = allow_fuse_add_to_output

    def enable_straighten_algorithm(self, mode: str = "MemoryFirst") -> None:
        """A hint without effect: XLA decides the order of the ops."""
        _require_among(mode, _ORDERINGS)

    def enable_auto_memory(self, mode: str = "AdaptiveMemory") -> None:
        """A hint without effect. To save memory, accumulate gradients or checkpoint activations."""
        _require_among(mode, _MEMORY_MODES)

    def set_outputs_buffer_size(self, value: int = 2) -> None:
        """A hint without effect: the outputs of each call are tensors of their own."""
        if operator.index(value) < 1:
            raise ValueError(f"a buffer holds at least 1 output, not {value}")

    def __repr__(self) -> str:
        return f"(CONFIG:config:GraphConfig(training={self.training}, ))"


def _require_among(mode: str, modes: tuple[str, ...]) -> None:
    if mode not in modes:
        raise ValueError(f"mode must be one of {modes}, not {mode!r}")
