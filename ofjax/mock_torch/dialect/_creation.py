"""New tensors, whose dtypes in PyTorch follow the default one or the input's."""

from __future__ import annotations

import functools
from typing import Any, cast

from ofjax import _spectrogram
from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.dialect import in_pytorch
from ofjax.core.dispatch.plan import promote_to
from ofjax.core.dtype import DType
from ofjax.core.tensor.base import require_tensors
from ofjax.core.tensor.mutation import F
from ofjax.functions import creation, random


def set_default_dtype(d: DType) -> None:
    """Choose the dtype of new floating-point tensors, and that which integers are promoted to."""
    dtypes.set_default_dtype(d)
    promote_to(d.numpy)


def set_default_tensor_type(t: Any) -> None:
    """`set_default_dtype`, by a type such as `torch.DoubleTensor`, or by its name."""
    dtypes.set_default_tensor_type(t.replace("torch", "oneflow") if isinstance(t, str) else t)
    set_default_dtype(dtypes.get_default_dtype())


def _in_default_dtype(factory: F) -> F:
    @functools.wraps(factory)
    def make(*args: Any, dtype: DType | None = None, **options: Any) -> Tensor:
        return factory(*args, dtype=dtype or dtypes.get_default_dtype(), **options)

    return cast(F, make)


eye = _in_default_dtype(creation.eye)
linspace = _in_default_dtype(creation.linspace)
logspace = _in_default_dtype(creation.logspace)


def arange(*bounds: Any, **options: Any) -> Tensor:
    """The numbers from `start` up to `end`. If a bound is a float, they have the default dtype."""
    named = [options[name] for name in ("start", "end", "step") if name in options]
    has_a_float = any(isinstance(creation.number(x), float) for x in (*bounds, *named))
    if has_a_float and options.get("dtype") is None:
        options["dtype"] = dtypes.get_default_dtype()
    return creation.arange(*bounds, **options)


def _in_inputs_dtype(draw: F) -> F:
    @functools.wraps(draw)
    def make(input: Tensor, *args: Any, dtype: DType | None = None, **options: Any) -> Tensor:
        require_tensors(input)
        return draw(input, *args, dtype=dtype or input.dtype, **options)

    return cast(F, make)


bernoulli = in_pytorch(Tensor.bernoulli)(_in_inputs_dtype(random.bernoulli))
randint_like = _in_inputs_dtype(random.randint_like)


def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> Tensor:
    """`flow.stft`, which here is two-sided and complex by default for a complex signal."""
    require_tensors(input, optional=[window])
    if return_complex is None and not (
        input.is_complex() or (window is not None and window.is_complex())
    ):
        raise RuntimeError("stft of a real signal needs return_complex, which should be True")
    framing = hop_length, win_length, window, center, pad_mode
    return _spectrogram.stft(input, n_fft, *framing, normalized, onesided, return_complex)
