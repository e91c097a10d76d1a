"""The parts of complex numbers, which in PyTorch are views."""

from ofjax._tensor import Tensor
from ofjax.core.dialect import in_pytorch
from ofjax.functions import complex_numbers

real = in_pytorch(vars(Tensor)["real"])(complex_numbers.real)
imag = in_pytorch(vars(Tensor)["imag"])(complex_numbers.imag)
