"""Parameters and buffers: the tensors that a module registers when they are assigned to it."""

from typing import Any, Self

from ofjax._tensor import Tensor
from ofjax.core.tensor.base import TensorBase


class Parameter(Tensor):
    """`Parameter(data, requires_grad=True)`: a tensor that a module trains.

    It shares the elements of `data`, but not its history.

    >>> flow.nn.Parameter(flow.zeros(2))
    tensor([0., 0.], dtype=oneflow.float32, requires_grad=True)
    """

    __module__ = "ofjax.nn"

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """A subclass may pass the data from its own `__new__`, as in PyTorch, or its `__init__`."""
        self = super().__new__(cls)
        if (args or kwargs) and cls.__new__ is not Parameter.__new__:
            self._take(*args, **kwargs)
        return self

    def __init__(self, data: Tensor | None = None, *args: Any, **kwargs: Any) -> None:
        # Python passes a subclass's own arguments here too, after `__new__` has used them.
        is_from_subclass = data is not None and type(self).__init__ is not Parameter.__init__
        if is_from_subclass or "_storage" not in vars(self):
            self._take(data, *args, **kwargs)

    def _take(self, data: Tensor | None = None, requires_grad: bool = True, **state: Any) -> None:
        # Libraries rebuild a parameter from its `__dict__`, which in PyTorch holds none of this.
        if unknown := sorted(state.keys() - TensorBase.__annotations__.keys()):
            raise TypeError(f"a Parameter takes data and requires_grad, but got {unknown}")
        if data is not None and not isinstance(data, Tensor):
            raise TypeError(f"a Parameter is made from a tensor, not from {type(data).__name__}")
        super().__init__(0 if data is None else data)
        self.requires_grad_(requires_grad)


class _MarkedTensors(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and "_is_buffer" in vars(instance)


class Buffer(Tensor, metaclass=_MarkedTensors):
    """`Buffer(data, persistent=True)`: assigning it to a module registers it as a buffer.

    It is a plain tensor with a mark, which shares the elements of `data`.

    >>> layer = nn.Module()
    >>> layer.count = nn.Buffer(flow.zeros(1))
    >>> list(layer.state_dict())
    ['count']
    """

    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        """Mark a new tensor on the same elements."""
        if data is not None and not isinstance(data, Tensor):
            raise TypeError(f"a Buffer is made from a tensor, not from {type(data).__name__}")
        marked = Tensor(0) if data is None else data.detach().requires_grad_(data.requires_grad)
        vars(marked).update(_is_buffer=True, persistent=persistent)
        return marked
