"""Gradients, and products of a Jacobian with a vector.

They use the tape, so the function runs as it would anywhere, and may read values. A result has a
history only if it depends on something outside the transform that requires grad.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from ofjax._tensor import Tensor
from ofjax.autograd.products import have_history, pulled, pushed, variables
from ofjax.core import trees
from ofjax.core.autodiff.grad_mode import GradMode
from ofjax.core.autodiff.tape import reachable
from ofjax.core.context import context
from ofjax.core.dispatch.bound_op import substitute
from ofjax.core.tensor.base import edge_of

ArgNums = int | tuple[int, ...]


class Tensors:
    """A tree that must hold only tensors. `what` names it in errors."""

    def __init__(self, what: str, tree: Any) -> None:
        self.what, self.tree = what, tree
        self.by_path = dict(trees.leaves(tree))
        for path, leaf in self.by_path.items():
            if not isinstance(leaf, Tensor):
                raise RuntimeError(f"{what}{path} must be a tensor, not {type(leaf).__name__}")
        self.leaves: list[Tensor] = list(self.by_path.values())

    def filled(self, leaves: Sequence[Any]) -> Any:
        """The tree with other leaves."""
        return trees.split(self.tree, Tensor)[0].filled(leaves)

    def require_inexact(self) -> None:
        """Refuse what has no derivative."""
        if not self.leaves:
            raise RuntimeError(f"{self.what} must hold at least one tensor, but is {self.tree!r}")
        for path, leaf in self.by_path.items():
            if not leaf.dtype.is_inexact:
                raise RuntimeError(
                    f"{self.what}{path} must be floating or complex to have a derivative, but is "
                    f"{leaf.dtype}"
                )

    def partners(self, what: str, tree: Any) -> list[Tensor]:
        """The leaves of a tree that has the same nesting and shapes, in the order of this one's."""
        other = Tensors(what, tree).by_path
        given, wanted = ({p: x._shape for p, x in each.items()} for each in (other, self.by_path))
        if given != wanted:
            raise RuntimeError(
                f"{what} must have the nesting and the shapes of {self.what}, {wanted}, but has "
                f"{given}"
            )
        return [other[path] for path in self.by_path]


class _Evaluation:
    """A function's result at a point, on the tape."""

    def __init__(self, name: str, func: Callable[..., Any], primals: tuple, has_aux: bool) -> None:
        self.primals = Tensors(f"{name}: the input", primals)
        self.primals.require_inexact()
        with variables(self.primals.leaves, context.grad_enabled) as self._inputs:
            # The function may write to its arguments, which would move them on the tape.
            result = func(*self.primals.filled([x.clone() for x in self._inputs]))
        if has_aux and not (isinstance(result, tuple) and len(result) == 2):
            raise RuntimeError(
                f"{name}: with has_aux=True the function must return a pair (result, aux), but it "
                f"returned a {type(result).__name__}"
            )
        result, *aux = result if has_aux else (result,)
        self.outputs = Tensors(f"{name}: the result", result)
        self.result, *self.aux = _released((result, *aux))

    def _needs_graph(self, vector: Sequence[Tensor | None]) -> bool:
        tensors = [*self.outputs.leaves, *[x for x in vector if x is not None]]
        return context.grad_enabled and any(have_history(tensors))

    def pull(self, seeds: Sequence[Tensor | None]) -> tuple:
        """The seeds times the Jacobian, nested as the inputs are."""
        grads = pulled(self.outputs.leaves, self._inputs, seeds, self._needs_graph(seeds))
        return _released(self.primals.filled(grads))

    def push(self, tangents: Sequence[Tensor]) -> Any:
        """The Jacobian times the tangents, nested as the result is."""
        found = pushed(self.outputs.leaves, self._inputs, tangents, self._needs_graph(tangents))
        return _released(self.outputs.filled(found))

    def require_dependence(self) -> None:
        """Refuse an output that the tape does not connect to any input."""
        for path, output in self.outputs.by_path.items():
            behind = reachable([edge[0]] if (edge := edge_of(output)) else [])
            if {x.grad_fn for x in self._inputs}.isdisjoint(behind):
                raise RuntimeError(
                    f"{self.outputs.what}{path} is independent of the inputs, which strict=True "
                    "forbids. With strict=False, its tangent is zero."
                )


def _released(tree: Any) -> Any:
    """The tree, without the histories that only the transform had a use for."""
    frame, tensors = trees.split(tree, Tensor)
    kept = have_history(tensors) if context.grad_enabled else [False] * len(tensors)
    return frame.filled(x if is_kept else x.detach() for x, is_kept in zip(tensors, kept))


def of_arguments(
    func: Callable[..., Any], argnums: ArgNums, args: tuple, kwargs: dict[str, Any]
) -> tuple[Callable[[Any], Any], Any]:
    """The function of one tree, and that tree: the argument at `argnums`, or a tuple of them."""
    numbers = argnums if isinstance(argnums, tuple) else (argnums,)
    if not numbers or not all(isinstance(n, int) and -len(args) <= n < len(args) for n in numbers):
        raise RuntimeError(
            f"argnums must be a position, or a tuple of positions, among the {len(args)} "
            f"positional arguments, but is {argnums!r}"
        )
    positions = [number % len(args) for number in numbers]
    if len(set(positions)) < len(positions):
        raise RuntimeError(f"argnums names an argument twice: {argnums}")

    def of_chosen(chosen: Any) -> Any:
        items = chosen if isinstance(argnums, tuple) else [chosen]
        return func(*substitute(args, positions, items), **kwargs)

    chosen = tuple(args[position] for position in positions)
    return of_chosen, chosen if isinstance(argnums, tuple) else chosen[0]


def grad_and_value(
    func: Callable[..., Any], argnums: ArgNums = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """As `grad`, but the function returns `(gradient, value)`, or `(gradient, (value, aux))`.

    >>> slope, value = flow.func.grad_and_value(lambda x: x**2)(flow.tensor(3.0))
    >>> slope.item(), value.item()
    (6.0, 9.0)
    """

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        function, chosen = of_arguments(func, argnums, args, kwargs)
        at = _Evaluation("grad", function, (chosen,), has_aux)
        if not isinstance(at.result, Tensor) or at.result.ndim != 0:
            found = getattr(at.result, "_shape", type(at.result).__name__)
            raise RuntimeError(
                f"grad: the function must return a scalar tensor, but returned {found}. Reduce "
                "it, or use vjp or jacrev."
            )
        return at.pull([None])[0], (at.result, *at.aux) if has_aux else at.result

    return differentiated


def grad(
    func: Callable[..., Any], argnums: ArgNums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The function that gives the gradient of a scalar one, by the arguments at `argnums`.

    An argument may be a nest of tensors, and its gradient is nested alike. With `has_aux`, `func`
    returns `(value, aux)`, and the new function `(gradient, aux)`.

    >>> cube = lambda x: x**3
    >>> flow.func.grad(flow.func.grad(cube))(flow.tensor(2.0)).item()
    12.0
    """
    both = grad_and_value(func, argnums, has_aux)

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        gradient, value = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return differentiated


def vjp(func: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple:
    """`func(*primals)`, a function that multiplies a vector by its Jacobian, and any `aux`.

    That function takes a nest like the result, and returns a gradient for each of the primals.

    >>> y, pull = flow.func.vjp(lambda x: x * x, flow.tensor([1.0, 2.0]))
    >>> pull(flow.tensor([1.0, 10.0]))[0].tolist()
    [2.0, 40.0]
    """
    at = _Evaluation("vjp", func, primals, has_aux)
    at.outputs.require_inexact()

    def pull(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> tuple:
        """`retain_graph` is a hint: the tape lives as long as this function does."""
        seeds = at.outputs.partners("the vector", cotangents)
        is_taped = context.grad_enabled if create_graph is None else create_graph
        return GradMode(is_taped).run(at.pull, seeds)

    return at.result, pull, *at.aux


def jvp(
    func: Callable[..., Any],
    primals: tuple,
    tangents: tuple,
    *,
    strict: bool = False,
    has_aux: bool = False,
) -> tuple:
    """`func(*primals)`, its Jacobian times the tangents, and any `aux`.

    An output that depends on no input has a tangent of zeros, or with `strict` is an error.

    >>> x, direction = flow.tensor([1.0, 2.0]), flow.tensor([1.0, 10.0])
    >>> flow.func.jvp(lambda x: (x * x).sum(), (x,), (direction,))[1].item()
    42.0
    """
    if not isinstance(primals, tuple):
        raise RuntimeError(f"jvp: the primals must be a tuple, not a {type(primals).__name__}")
    at = _Evaluation("jvp", func, primals, has_aux)
    if strict:
        at.require_dependence()
    return at.result, at.push(at.primals.partners("the tangents", tangents)), *at.aux
