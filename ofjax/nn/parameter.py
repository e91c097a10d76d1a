"""Parameters."""

from typing import Any, Self

from ofjax._tensor import Tensor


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

    def _take(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        if data is not None and not isinstance(data, Tensor):
            raise TypeError(f"a Parameter is made from a tensor, not from {type(data).__name__}")
        super().__init__(0 if data is None else data)
        self.requires_grad_(requires_grad)
