"""The short-time Fourier transform and its windows. It pads, and so stands above `nn`."""

import numpy as np

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.device import DeviceLike
from ofjax.core.dispatch.checks import provided
from ofjax.core.dtype import DType
from ofjax.core.size import integers, new_shape
from ofjax.core.tensor.base import require_tensors
from ofjax.functions.complex_numbers import view_as_real
from ofjax.functions.creation import tensor
from ofjax.functions.fft import fft, irfft, rfft
from ofjax.functions.keywords import factory_keywords
from ofjax.nn.functional import fold, pad


def _positions(window_length: int, periodic: bool) -> np.ndarray:
    return np.linspace(0, 1, new_shape((window_length,))[0], endpoint=not periodic)


def _window(
    values: np.ndarray, dtype: DType | None, device: DeviceLike | None, requires_grad: bool
) -> Tensor:
    dtype = dtypes.resolve(dtype, dtypes.get_default_dtype())
    if not dtype.is_floating_point:
        raise RuntimeError(f"a window needs a floating-point dtype, not {dtype}")
    return tensor(
        np.ones(1) if len(values) == 1 else values, dtype, device, requires_grad=requires_grad
    )


@factory_keywords
def kaiser_window(
    window_length: int,
    periodic: bool = True,
    beta: float = 12.0,
    *,
    device: DeviceLike | None = None,
    dtype: DType | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A window from the Bessel function `i0`, which a larger `beta` makes narrower."""
    offsets = 2 * _positions(window_length, periodic) - 1
    return _window(
        np.i0(beta * np.sqrt(1 - offsets**2)) / np.i0(beta), dtype, device, requires_grad
    )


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
    values = alpha - beta * np.cos(2 * np.pi * _positions(window_length, periodic))
    return _window(values, dtype, device, requires_grad)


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


def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
) -> Tensor:
    """The real signal that has this complex `stft`, cut or padded to `length`."""
    require_tensors(input, optional=[window])
    onesided = input._shape[-2:-1] != (n_fft,) if onesided is None else onesided
    rows = n_fft // 2 + 1 if onesided else n_fft
    if input.ndim not in (2, 3) or not input.is_complex() or input._shape[-2] != rows:
        raise RuntimeError(f"istft needs complex frames of {rows} frequencies, not {input._spec}")
    hop, span = hop_length or n_fft // 4, win_length or n_fft
    frames = irfft(input, n_fft, -2, "ortho" if normalized else None)
    weights = _centred(frames.new_ones(span) if window is None else window, span, n_fft)[:, None]
    count = input._shape[-1]
    total = n_fft + hop * (count - 1)

    def overlapped(columns: Tensor) -> Tensor:
        added = fold(columns.reshape(-1, n_fft, count), (1, total), (1, n_fft), stride=(1, hop))
        start = n_fft // 2 * center
        return added[:, 0, 0, start : total - start if length is None else start + length]

    envelope = overlapped(weights.square().expand(n_fft, count))
    problem = RuntimeError("istft: the windows leave a gap, where the signal cannot be recovered")
    signal = overlapped(frames * weights) / provided(envelope > 1e-11, envelope, problem)
    signal = signal if length is None else pad(signal, (0, length - signal._shape[-1]))
    return signal if input.ndim == 3 else signal[0]
