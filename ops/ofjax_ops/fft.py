"""Discrete Fourier transforms of signals that are cropped or padded to `sizes` along `axes`.

A half spectrum is halved along the last of the axes. `norm` is as in NumPy.
"""

import jax.numpy as jnp
from jax import Array

from ofjax_ops.declaration import Cast, Family, op

Ints = tuple[int, ...]

_of_any = op(Family.ALONG_AXES, Cast.FLOAT, complex=True)
_of_real = op(Family.ALONG_AXES, Cast.FLOAT)
_OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


@_of_any
def fft(x: Array, *, sizes: Ints, axes: Ints, norm: str) -> Array:
    """The forward transform."""
    return jnp.fft.fftn(x, sizes, axes, norm)


@_of_any
def ifft(x: Array, *, sizes: Ints, axes: Ints, norm: str) -> Array:
    """The inverse of `fft`."""
    return jnp.fft.ifftn(x, sizes, axes, norm)


@_of_real
def rfft(x: Array, *, sizes: Ints, axes: Ints, norm: str) -> Array:
    """The half spectrum of a real signal."""
    return jnp.fft.rfftn(x, sizes, axes, norm)


@_of_any
def irfft(x: Array, *, sizes: Ints, axes: Ints, norm: str) -> Array:
    """The inverse of `rfft`."""
    return jnp.fft.irfftn(x, sizes, axes, norm)


@_of_any
def hfft(x: Array, *, sizes: Ints, axes: Ints, norm: str) -> Array:
    """The real spectrum of a Hermitian signal, given half of it."""
    return irfft(x.conj(), sizes=sizes, axes=axes, norm=_OPPOSITE[norm])


@_of_real
def ihfft(x: Array, *, sizes: Ints, axes: Ints, norm: str) -> Array:
    """The inverse of `hfft`."""
    return rfft(x, sizes=sizes, axes=axes, norm=_OPPOSITE[norm]).conj()
