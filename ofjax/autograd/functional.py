"""Derivatives of a function at a point: Jacobians, Hessians, and their products with vectors.

The inputs, the function's result and `v` are each a tensor or a tuple of tensors. `create_graph`
keeps the results on the tape, so that they can be differentiated in turn. Where the tape does not
lead from an input to an output, the derivative is zero, or with `strict`, an error. The tape
leads from an op's operands to its gradient even if the op is linear, so `strict` lets those pass.
"""

from collections.abc import Callable, Sequence
from typing import Any, cast

from ofjax._tensor import Tensor
from ofjax.autograd.products import Several, pulled, pushed
from ofjax.core.autodiff.grad_mode import enable_grad
from ofjax.functions.creation import ones_like
from ofjax.functions.shape import stack

Tensors = Tensor | Sequence[Tensor]


class _Evaluation:
    """A function's outputs at a point, on the tape, with the ways to differentiate them."""

    def __init__(
        self, func: Callable[..., Tensors], inputs: Tensors, create_graph: bool, strict: bool
    ) -> None:
        self._create_graph, self._strict = create_graph, strict
        # Each input gets its own place on the tape, even if it is given twice or `func` holds it.
        self.inputs = tuple(
            x.clone() if create_graph and x.requires_grad else x.detach().requires_grad_()
            for x in _several("the inputs", inputs)
        )
        self._result = func(*self.inputs)
        self.outputs = _several("the function's result", self._result)

    def gradient(self) -> Several:
        """The gradient of the one output, on the tape."""
        if not isinstance(self._result, Tensor) or self._result.numel() != 1:
            shapes = [tuple(output.shape) for output in self.outputs]
            raise RuntimeError(f"the function must return one tensor of one element, not {shapes}")
        return pulled(self.outputs, self.inputs, [ones_like(self._result)], True, self._strict)

    def pull(self, outputs: Several, v: Tensors | None) -> Several:
        """`v` times the Jacobian of `outputs`."""
        return pulled(outputs, self.inputs, _vector(v, outputs), self._create_graph, self._strict)

    def push(self, outputs: Several, v: Tensors | None) -> Several:
        """The Jacobian of `outputs` times `v`."""
        vector = _vector(v, self.inputs)
        return pushed(outputs, self.inputs, vector, self._create_graph, self._strict)

    def jacobians(self, outputs: Several, like: Tensors) -> tuple[Tensors, ...]:
        """For each of `outputs`, its Jacobians by the inputs, as a tuple if `like` is one."""
        blocks = (jacobians(y, self.inputs, self._create_graph, self._strict) for y in outputs)
        return tuple(_packed(row, like) for row in blocks)

    def with_result(
        self, products: Several, like: Tensors | None = None
    ) -> tuple[Tensors, Tensors]:
        """The function's result, and the products, as a tuple if `like` or else the result is."""
        outputs = self.outputs if self._create_graph else [y.detach() for y in self.outputs]
        return self.packed(outputs), _packed(products, self._result if like is None else like)

    def packed(self, items: Sequence[Any]) -> Any:
        """One item for each output, as a tuple if the function returned one."""
        return _packed(items, self._result)


def _several(what: str, given: Tensors) -> Several:
    tensors = tuple(given) if isinstance(given, tuple | list) else (given,)
    if not all(isinstance(tensor, Tensor) for tensor in tensors):
        kinds = ", ".join(type(tensor).__name__ for tensor in tensors)
        raise TypeError(f"{what} must be a tensor or a tuple of tensors, but got {kinds}")
    return cast(Several, tensors)


def _packed(items: Sequence[Any], like: Tensors) -> Any:
    return items[0] if isinstance(like, Tensor) else tuple(items)


def _vector(v: Tensors | None, like: Several) -> Several:
    shapes = [tuple(tensor.shape) for tensor in like]
    if v is None:
        if len(like) != 1 or like[0].numel() != 1:
            raise RuntimeError(
                f"v can be left out only for one element, but it needs shapes {shapes}"
            )
        return (ones_like(like[0]),)
    vector = _several("v", v)
    if (given := [tuple(tensor.shape) for tensor in vector]) != shapes:
        raise RuntimeError(f"v must have the shapes {shapes}, but has {given}")
    return vector


def jacobians(
    output: Tensor, inputs: Several, create_graph: bool = False, strict: bool = False
) -> Several:
    """The Jacobian of a tensor by each of `inputs`, from one backward pass for each element."""
    if output.numel() == 0:
        return tuple(x.new_zeros((*output.shape, *x.shape)) for x in inputs)
    if output.dtype.is_complex:
        raise RuntimeError(f"a Jacobian needs real outputs, not {output.dtype}: use view_as_real")
    one = output.new_ones(())
    rows = [pulled((y,), inputs, [one], create_graph, strict) for y in output.reshape(-1)]
    return tuple(
        stack(own).reshape((*output.shape, *x.shape)) for x, own in zip(inputs, zip(*rows))
    )


def _require_strategy(strategy: str) -> None:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(f"the strategy must be 'reverse-mode' or 'forward-mode', not {strategy!r}")


@enable_grad()
def vjp(
    func: Callable[..., Tensors],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Tensors, Tensors]:
    """`func(*inputs)`, and `v` times its Jacobian, which is shaped like `inputs`.

    >>> x = flow.tensor([1.0, 2.0])
    >>> flow.autograd.vjp(lambda x: x * x, x, flow.tensor([1.0, 10.0]))[1].tolist()
    [2.0, 40.0]
    """
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.with_result(at.pull(at.outputs, v), inputs)


@enable_grad()
def jvp(
    func: Callable[..., Tensors],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Tensors, Tensors]:
    """`func(*inputs)`, and its Jacobian times `v`, which is shaped like the result.

    It differentiates a backward pass, so `func` must have second derivatives.
    """
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.with_result(at.push(at.outputs, v))


@enable_grad()
def vhp(
    func: Callable[..., Tensor],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Tensors, Tensors]:
    """The scalar `func(*inputs)`, and `v` times its Hessian, which is shaped like `inputs`."""
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.with_result(at.pull(at.gradient(), v), inputs)


@enable_grad()
def hvp(
    func: Callable[..., Tensor],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Tensors, Tensors]:
    """The scalar `func(*inputs)`, and its Hessian times `v`.

    For a smooth function `vhp` gives the same, with one backward pass fewer.
    """
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.with_result(at.push(at.gradient(), v), inputs)


@enable_grad()
def jacobian(
    func: Callable[..., Tensors],
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The derivative of each element of `func(*inputs)` by each element of the inputs.

    Its shape is an output's followed by an input's. Tuples give tuples, with the outputs outermost.
    `vectorize` and `strategy` are hints: each element of the result always takes a backward pass.

    >>> flow.autograd.jacobian(lambda x: x * x, flow.tensor([1.0, 2.0])).tolist()
    [[2.0, 0.0], [0.0, 4.0]]
    """
    _require_strategy(strategy)
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.packed(at.jacobians(at.outputs, inputs))


@enable_grad()
def hessian(
    func: Callable[..., Tensor],
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of the scalar `func(*inputs)`: the `jacobian` of its gradient.

    >>> flow.autograd.hessian(lambda x: x[0] * x[1] ** 2, flow.tensor([1.0, 3.0])).tolist()
    [[0.0, 6.0], [6.0, 2.0]]
    """
    _require_strategy(outer_jacobian_strategy)
    at = _Evaluation(func, inputs, create_graph, strict)
    return _packed(at.jacobians(at.gradient(), inputs), inputs)
