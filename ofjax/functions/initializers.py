"""Initialisers. Each fills a tensor in place, off the tape, and returns it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ofjax.core import dtype as dtypes
from ofjax.core.autodiff.grad_mode import no_grad
from ofjax.core.dispatch.dispatcher import read
from ofjax.core.generator import Generator
from ofjax.functions.creation import eye
from ofjax.functions.random import rand, randn

if TYPE_CHECKING:
    from ofjax._tensor import Tensor

_GAINS = {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}
_UNIT_GAIN = ("linear", "sigmoid", "conv1d", "conv2d", "conv3d")
_UNIT_GAIN_TRANSPOSED = ("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor by which weights should grow to make up for a nonlinearity.

    `param` is the negative slope of "leaky_relu".
    """
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in (*_GAINS, *_UNIT_GAIN, *_UNIT_GAIN_TRANSPOSED):
        raise ValueError(f"Unsupported nonlinearity {nonlinearity!r}")
    return _GAINS.get(nonlinearity, 1)


def _calculate_fan_in_and_fan_out(tensor: Tensor, data_format: str = "NCHW") -> tuple[int, int]:
    shape = tensor.shape
    if len(shape) < 2:
        raise ValueError(f"fan in and fan out need 2 dimensions or more, not shape {tuple(shape)}")
    if data_format not in ("NCHW", "NHWC"):
        raise ValueError(f"data_format must be 'NCHW' or 'NHWC', not {data_format!r}")
    kernel = shape[2:] if data_format == "NCHW" else shape[1:-1]
    return math.prod(shape[1:]), shape[0] * math.prod(kernel)


@no_grad()
def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with one value."""
    return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return constant_(tensor, 1)


@no_grad()
def eye_(tensor: Tensor) -> Tensor:
    """Fill a matrix with the identity."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_ needs a matrix, but the shape is {tuple(tensor.shape)}")
    return tensor.copy_(eye(*tensor.shape, device=tensor._place))


@no_grad()
def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill with uniform draws from `[a, b)`."""
    return tensor.uniform_(a, b, generator=generator)


@no_grad()
def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill with normal draws."""
    return tensor.normal_(mean, std, generator=generator)


@no_grad()
def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Fill with normal draws that are conditioned on lying in `[a, b]`."""
    scale = std * math.sqrt(2)
    low, high = math.erf((a - mean) / scale), math.erf((b - mean) / scale)
    draws = rand(tensor.shape, dtype=dtypes.float64, device=tensor._place, generator=generator)
    levels = draws * (high - low) + low
    return tensor.copy_((levels.erfinv() * scale + mean).clamp(a, b))


def _xavier_std(tensor: Tensor, gain: float, data_format: str) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor, data_format)), 1))


def xavier_uniform_(
    tensor: Tensor,
    gain: float = 1.0,
    generator: Generator | None = None,
    *,
    data_format: str = "NCHW",
) -> Tensor:
    """Fill with uniform draws of variance `gain² * 2 / (fan_in + fan_out)`."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain, data_format)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(
    tensor: Tensor,
    gain: float = 1.0,
    generator: Generator | None = None,
    *,
    data_format: str = "NCHW",
) -> Tensor:
    """Fill with normal draws of variance `gain² * 2 / (fan_in + fan_out)`."""
    return normal_(tensor, 0, _xavier_std(tensor, gain, data_format), generator)


def _calculate_correct_fan(tensor: Tensor, mode: str, data_format: str = "NCHW") -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}")
    return _calculate_fan_in_and_fan_out(tensor, data_format)[mode.lower() == "fan_out"]


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str, data_format: str) -> float:
    fan = _calculate_correct_fan(tensor, mode, data_format)
    return calculate_gain(nonlinearity, a) / math.sqrt(max(fan, 1))


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
    *,
    data_format: str = "NCHW",
) -> Tensor:
    """Fill with uniform draws of variance `calculate_gain(nonlinearity, a)² / fan`."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity, data_format)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
    *,
    data_format: str = "NCHW",
) -> Tensor:
    """Fill with normal draws of variance `calculate_gain(nonlinearity, a)² / fan`."""
    return normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity, data_format), generator)


@no_grad()
def orthogonal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill with a random matrix whose rows or columns are orthogonal, and of length `gain`.

    The dimensions after the first count as one.
    """
    columns, _ = _calculate_fan_in_and_fan_out(tensor)
    if tensor.is_meta:
        return tensor
    rows = len(tensor)
    tall = max(rows, columns), min(rows, columns)
    noise = randn(tall, device=tensor._place.whole, generator=generator)
    q, r = np.linalg.qr(read(noise.double(), for_every_rank=True))
    q *= gain * np.sign(np.diag(r))  # QR alone favours some signs.
    return tensor.copy_((q.T if rows < columns else q).reshape(tensor.shape))


@no_grad()
def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Fill the weight of a convolution so that it copies as many channels as each group can.

    >>> nn.init.dirac_(flow.empty(2, 1, 3)).tolist()
    [[[0.0, 1.0, 0.0]], [[0.0, 0.0, 0.0]]]
    """
    shape = tuple(tensor.shape)
    if len(shape) not in (3, 4, 5) or shape[0] % groups:
        raise ValueError(
            f"dirac_ needs 3 to 5 dimensions, of which the first divides into {groups} groups, "
            f"but the shape is {shape}"
        )
    taps = np.zeros(shape, np.float32)
    centre: tuple = (..., *[size // 2 for size in shape[2:]])
    taps[centre] = np.tile(np.eye(shape[0] // groups, shape[1]), (groups, 1))
    return tensor.copy_(taps)


@no_grad()
def sparse_(
    tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None
) -> Tensor:
    """Fill a matrix with normal draws, and zero the fraction `sparsity` of each column.

    >>> (nn.init.sparse_(flow.empty(4, 2), 0.5) == 0).sum(0).tolist()
    [2, 2]
    """
    if tensor.ndim != 2:
        raise ValueError(f"sparse_ needs a matrix, but the shape is {tuple(tensor.shape)}")
    order = rand(tensor.shape, device=tensor._place, generator=generator).argsort(0)
    is_dropped = order < math.ceil(sparsity * len(tensor))
    return normal_(tensor, 0, std, generator).masked_fill_(is_dropped, 0)
