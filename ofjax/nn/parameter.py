"""Parameters."""

from ofjax._tensor import Tensor


class Parameter(Tensor):
    """A tensor that a module trains. It shares the elements of `data`, but not its history.

    >>> flow.nn.Parameter(flow.zeros(2))
    tensor([0., 0.], dtype=oneflow.float32, requires_grad=True)
    """

    __module__ = "ofjax.nn"

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        if data is not None and not isinstance(data, Tensor):
            raise TypeError(f"a Parameter is made from a tensor, not from {type(data).__name__}")
        super().__init__(0 if data is None else data)
        self.requires_grad_(requires_grad)
