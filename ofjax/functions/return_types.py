"""The named tuples that some functions return."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


class ValuesAndIndices(NamedTuple):
    """Elements, and where along the dimension they were found."""

    values: Tensor
    indices: Tensor

    def __repr__(self) -> str:
        name = f"oneflow.return_types.{type(self).__name__}"
        return f"{name}(\nvalues={self.values!r},\nindices={self.indices!r})"


class cummax(ValuesAndIndices):
    """The result of `flow.cummax`."""


class cummin(ValuesAndIndices):
    """The result of `flow.cummin`."""


class kthvalue(ValuesAndIndices):
    """The result of `flow.kthvalue`."""


class max(ValuesAndIndices):
    """The result of `flow.max`."""


class median(ValuesAndIndices):
    """The result of `flow.median`."""


class min(ValuesAndIndices):
    """The result of `flow.min`."""


class mode(ValuesAndIndices):
    """The result of `flow.mode`."""


class sort(ValuesAndIndices):
    """The result of `flow.sort`."""


class topk(ValuesAndIndices):
    """The result of `flow.topk`."""


class aminmax(NamedTuple):
    """The smallest elements, and the largest."""

    min: Tensor
    max: Tensor
