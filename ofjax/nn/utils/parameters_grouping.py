"""OneFlow lays parameters side by side, to update them in one launch. ofjax fuses that anyway."""

from collections.abc import Sequence

from ofjax._tensor import Tensor

_ALIGNMENT = 512


def numel_in_bucket(tensor: Tensor) -> int:
    """The number of elements, rounded up to whole blocks of 512 bytes."""
    unit = _ALIGNMENT // tensor.element_size()
    return -(-tensor.numel() // unit) * unit


class ContiguousParamsGroup:
    """The parameters that require grad, from a list or from a list of lists. None is moved.

    >>> layer = nn.Linear(2, 1)
    >>> len(nn.utils.ContiguousParamsGroup(list(layer.parameters())).grouped_parameters)
    2
    """

    def __init__(
        self,
        params_group_list: Tensor | Sequence[Tensor] | Sequence[Sequence[Tensor]],
        group_on_current_buffer: bool = True,
    ) -> None:
        groups = [params_group_list] if isinstance(params_group_list, Tensor) else params_group_list
        members = [p for each in groups for p in ([each] if isinstance(each, Tensor) else each)]
        self._parameters = [parameter for parameter in members if parameter.requires_grad]

    @property
    def grouped_parameters(self) -> list[Tensor]:
        """Tensors that cover the parameters: here, the parameters themselves."""
        return list(self._parameters)

    @property
    def grouped_parameters_grad(self) -> list[Tensor]:
        """The gradient of each. As in OneFlow, one that has none yet is given zeros."""
        for parameter in self._parameters:
            if parameter.grad is None:
                parameter.grad = parameter.detach().new_zeros()
        return [parameter.grad for parameter in self._parameters]
