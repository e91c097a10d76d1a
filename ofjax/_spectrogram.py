"""The short-time Fourier transform and its windows. It pads, and so stands above `nn`."""

import numpy as np

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.device import DeviceLike
from ofjax.core.dtype import DType
from ofjax.core.size import integers, new_shape
from ofjax.core.tensor.base import require_tensors
from ofjax.functions.complex_numbers import view_as_real
from ofjax.functions.creation import tensor
from ofjax.functions.fft import fft, rfft
from ofjax.functions.keywords import factory_keywords
from ofjax.nn.functional import pad


@factory_keywords
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    device: DeviceLike | None = None,
    dtype: DType | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`alpha - beta * cos(t)` for `t` from 0 to 2 pi, which a `periodic` window leaves out."""
    (length,) = new_shape((window_length,))
    dtype = dtypes.resolve(dtype, dtypes.get_default_dtype())
    if not dtype.is_floating_point:
        raise RuntimeError(f"a window needs a floating-point dtype, not {dtype}")
    angles = np.linspace(0, 2 * np.pi, length, endpoint=not periodic)
    values = np.ones(1) if length == 1 else alpha - beta * np.cos(angles)
    return tensor(values, dtype, device, requires_grad=requires_grad)


@factory_keywords
def hann_window(
    window_length: int,
    periodic: bool = True,
    *,
    device: DeviceLike | None = None,
    dtype: DType | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """The `hamming_window` that rises from 0 to 1 and falls back.

    >>> flow.hann_window(4).tolist()
    [0.0, 0.5, 1.0, 0.5]
    """
    return hamming_window(
        window_length, periodic, 0.5, 0.5, device=device, dtype=dtype, requires_grad=requires_grad
    )


def _centred(window: Tensor, length: int, n_fft: int) -> Tensor:
    if window._shape != (length,):
        raise RuntimeError(f"stft needs a window of shape ({length},), but got {window._shape}")
    margin = (n_fft - length) // 2
    return pad(window, (margin, n_fft - length - margin))


def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = True,
    return_complex: bool | None = False,
) -> Tensor:
    """The spectra of a signal's frames, as `(frequencies, frames)`, or of a batch of signals.

    Frames of `n_fft` samples start `hop_length` apart, by default a quarter of that. `window`, by
    default ones, weights their middle `win_length` samples. `center` first pads both ends by half
    a frame. `onesided` leaves out the negative frequencies, and if None does so for a real signal.
    Unless `return_complex`, a last dimension holds the real and imaginary parts.

    >>> flow.stft(flow.ones(16), n_fft=8).shape
    oneflow.Size([5, 9, 2])
    """
    require_tensors(input, optional=[window])
    if input.ndim not in (1, 2) or not input.dtype.is_inexact:
        raise RuntimeError(
            f"stft needs a floating-point signal or a batch of them, but got {input.dtype} of "
            f"shape {input._shape}"
        )
    hop = n_fft // 4 if hop_length is None else hop_length
    n_fft, hop, length = integers((n_fft, hop, n_fft if win_length is None else win_length))
    signal = pad(input, (n_fft // 2, n_fft // 2), pad_mode) if center else input
    if hop < 1 or not 0 < length <= n_fft <= signal._shape[-1]:
        raise RuntimeError(
            f"stft needs hop_length > 0 and 0 < win_length <= n_fft <= {signal._shape[-1]}, but "
            f"got hop_length={hop}, win_length={length} and n_fft={n_fft}"
        )
    weights = _centred(input.new_ones(length) if window is None else window, length, n_fft)
    frames = signal.unfold(-1, n_fft, hop) * weights
    if onesided and frames.is_complex():
        raise RuntimeError("stft: a complex signal or window needs onesided=False")
    is_halved = not frames.is_complex() if onesided is None else onesided
    transform = rfft if is_halved else fft
    spectra = transform(frames, norm="ortho" if normalized else None).transpose(-2, -1)
    is_complex = frames.is_complex() if return_complex is None else return_complex
    return spectra if is_complex else view_as_real(spectra)
