"""New tensors, whose dtypes in PyTorch follow the default one or the input's."""

from __future__ import annotations

import functools
from typing import Any, cast

import numpy as np

from ofjax import _spectrogram
from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.dialect import in_pytorch
from ofjax.core.dispatch.plan import promote_to
from ofjax.core.dtype import DType
from ofjax.core.tensor.base import require_tensors
from ofjax.core.tensor.mutation import F
from ofjax.functions import creation, random
from ofjax.functions.conversion import promote_types

_NUMBERS = {bool, int, float, complex}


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


def _dtypes_in(data: Any) -> set[DType]:
    """Those of the arrays, tensors and NumPy numbers in nested lists."""
    if isinstance(data, Tensor):
        return {data.dtype}
    if isinstance(data, np.ndarray | np.generic) and data.dtype.kind not in "OSU":
        return {dtypes.of_numpy(data.dtype.newbyteorder("="))}
    if not isinstance(data, list | tuple):
        return {creation.dtype_for(data)} if type(data) in _NUMBERS else set()
    kinds = set(map(type, data))
    items = [kind() for kind in kinds] if kinds <= _NUMBERS else data
    return set().union(*map(_dtypes_in, items))


def _in_own_dtype(factory: F) -> F:
    """PyTorch keeps the precision of a NumPy number, and of the arrays and tensors in a list."""

    @functools.wraps(factory)
    def make(data: Any, dtype: DType | None = None, *args: Any, **options: Any) -> Tensor:
        if dtype is None and (found := _dtypes_in(data)):
            dtype = functools.reduce(promote_types, sorted(found, key=str))
        return factory(data, dtype, *args, **options)

    return cast(F, make)


tensor = _in_own_dtype(creation.tensor)
as_tensor = _in_own_dtype(creation.as_tensor)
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
