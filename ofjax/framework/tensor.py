"""OneFlow's path to the tensor class."""

from ofjax._tensor import Tensor as Tensor
