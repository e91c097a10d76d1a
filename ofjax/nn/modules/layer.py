"""What the built-in layers share."""

import math
from typing import ClassVar

from ofjax._tensor import Tensor
from ofjax.core.device import DeviceLike
from ofjax.core.dtype import DType
from ofjax.functions.creation import SizeLike, empty
from ofjax.nn import init
from ofjax.nn.modules.module import Module
from ofjax.nn.parameter import Parameter


class Layer(Module):
    """A module whose `repr` lists the attributes in `_shown`, and `inplace` if it is on."""

    _shown: ClassVar[tuple[str, ...]] = ()

    def extra_repr(self) -> str:
        names = self._shown + (("inplace",) if vars(self).get("inplace") else ())
        return ", ".join(f"{name}={getattr(self, name)}" for name in dict.fromkeys(names))

    def _add_parameter(
        self,
        name: str,
        shape: SizeLike,
        device: DeviceLike | None,
        dtype: DType | None,
        present: bool = True,
    ) -> None:
        parameter = Parameter(empty(shape, device=device, dtype=dtype)) if present else None
        self.register_parameter(name, parameter)


def reset_by_fan_in(weight: Tensor, bias: Tensor | None) -> None:
    """Draw a weight and its bias uniformly, within `1 / sqrt(fan_in)` of zero."""
    bound = 1 / math.sqrt(max(math.prod(weight.shape[1:]), 1))
    for tensor in (weight, bias):
        if tensor is not None:
            init.uniform_(tensor, -bound, bound)
