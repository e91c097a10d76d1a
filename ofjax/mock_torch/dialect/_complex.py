"""The parts of complex numbers, which in PyTorch are views."""

from ofjax._tensor import Tensor
from ofjax.core.dialect import in_pytorch
from ofjax.core.tensor.lens import view_through
from ofjax.functions import complex_numbers as parts


@in_pytorch(vars(Tensor)["real"])
def real(input: Tensor) -> Tensor:
    """A view of the real part."""
    return view_through(input, parts.real, lambda old, new: parts.complex(new, parts.imag(old)))


@in_pytorch(vars(Tensor)["imag"])
def imag(input: Tensor) -> Tensor:
    """A view of the imaginary part."""
    return view_through(input, parts.imag, lambda old, new: parts.complex(parts.real(old), new))


@in_pytorch(Tensor.conj)
def conj(input: Tensor) -> Tensor:
    """A view of the complex conjugate."""
    return view_through(input, parts.conj, lambda _, new: parts.conj(new))


def view_as_real(input: Tensor) -> Tensor:
    """A view of the real and imaginary parts, along a new last dimension."""
    return view_through(input, parts.view_as_real, lambda _, new: parts.view_as_complex(new))


def view_as_complex(input: Tensor) -> Tensor:
    """The inverse of `view_as_real`, and a view too."""
    return view_through(input, parts.view_as_complex, lambda _, new: parts.view_as_real(new))
