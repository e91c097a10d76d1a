"""Padding layers. Each takes one width for all sides, or the widths of `functional.pad`."""

from typing import ClassVar

from ofjax._tensor import Tensor
from ofjax.nn import functional as F
from ofjax.nn.functional.spatial import PerAxis
from ofjax.nn.modules.layer import Layer
from ofjax.nn.modules.utils import _ntuple


class _ConstantPad(Layer):
    _rank: ClassVar[int]

    def __init__(self, padding: PerAxis, value: float = 0) -> None:
        super().__init__()
        self.padding, self.value = _ntuple(2 * self._rank)(padding), value

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, value=self.value)


class _CopyingPad(Layer):
    _rank: ClassVar[int]
    _mode: ClassVar[str]

    def __init__(self, padding: PerAxis) -> None:
        super().__init__()
        self.padding = _ntuple(2 * self._rank)(padding)
        if len(self.padding) != 2 * self._rank:
            raise ValueError(f"padding must be 1 or {2 * self._rank} integers, not {padding}")

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode)

    def extra_repr(self) -> str:
        return str(self.padding)


class ConstantPad1d(_ConstantPad):
    """Pads `(left, right)` with `value`."""

    _rank = 1


class ConstantPad2d(_ConstantPad):
    """Pads `(left, right, top, bottom)` with `value`."""

    _rank = 2


class ConstantPad3d(_ConstantPad):
    """Pads `(left, right, top, bottom, front, back)` with `value`."""

    _rank = 3


class ZeroPad1d(ConstantPad1d):
    """Pads `(left, right)` with zeros."""

    def __init__(self, padding: PerAxis) -> None:
        super().__init__(padding)


class ZeroPad2d(ConstantPad2d):
    """Pads `(left, right, top, bottom)` with zeros.

    >>> nn.ZeroPad2d((1, 0, 0, 1))(flow.tensor([[7]])).tolist()
    [[0, 7], [0, 0]]
    """

    def __init__(self, padding: PerAxis) -> None:
        super().__init__(padding)


class ZeroPad3d(ConstantPad3d):
    """Pads `(left, right, top, bottom, front, back)` with zeros."""

    def __init__(self, padding: PerAxis) -> None:
        super().__init__(padding)


class ReflectionPad1d(_CopyingPad):
    """Pads `(left, right)` with the input, mirrored in its edges."""

    _mode, _rank = "reflect", 1


class ReflectionPad2d(_CopyingPad):
    """Pads `(left, right, top, bottom)` with the input, mirrored in its edges."""

    _mode, _rank = "reflect", 2


class ReflectionPad3d(_CopyingPad):
    """Pads `(left, right, top, bottom, front, back)` with the input, mirrored in its edges."""

    _mode, _rank = "reflect", 3


class ReplicationPad1d(_CopyingPad):
    """Pads `(left, right)` with copies of the input's edges."""

    _mode, _rank = "replicate", 1


class ReplicationPad2d(_CopyingPad):
    """Pads `(left, right, top, bottom)` with copies of the input's edges."""

    _mode, _rank = "replicate", 2


class ReplicationPad3d(_CopyingPad):
    """Pads `(left, right, top, bottom, front, back)` with copies of the input's edges."""

    _mode, _rank = "replicate", 3
