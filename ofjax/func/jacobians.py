"""Whole Jacobians: `vmap` of a product with a vector, over the rows of an identity matrix."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from ofjax._tensor import Tensor
from ofjax.core import trees
from ofjax.func.derivatives import ArgNums, Tensors, jvp, of_arguments, vjp
from ofjax.func.vectorizing import require_chunk_size, vmap
from ofjax.functions.creation import eye


def _real(what: str, tree: Any) -> Tensors:
    tensors = Tensors(what, tree)
    for path, leaf in tensors.by_path.items():
        if leaf.dtype.is_complex:
            raise RuntimeError(f"{what}{path} must be real, but is {leaf.dtype}: use view_as_real")
    return tensors


def _spans(tensors: Sequence[Tensor]) -> list[slice]:
    """Where each tensor's elements lie among those of all."""
    ends = itertools.accumulate([tensor.numel() for tensor in tensors], initial=0)
    return list(itertools.starmap(slice, itertools.pairwise(ends)))


def _basis(tensors: Tensors) -> Any:
    """A batch with an example for each element of the tensors, which is 1 there and 0 elsewhere."""
    tensors.require_inexact()
    spans = _spans(tensors.leaves)
    count = spans[-1].stop
    return tensors.filled(
        [
            eye(count, dtype=x.dtype, device=x.device)[:, span].reshape((count, *x._shape))
            for x, span in zip(tensors.leaves, spans)
        ]
    )


def jacrev(
    func: Callable[..., Any],
    argnums: ArgNums = 0,
    *,
    has_aux: bool = False,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """The function that gives the Jacobian of `func`, by a batch of backward passes.

    A block has the shape of an output followed by that of an input. The blocks are nested as the
    result is, and inside that as the arguments at `argnums` are. `chunk_size` rows are computed
    at a time.

    >>> flow.func.jacrev(lambda x: x * x)(flow.tensor([1.0, 2.0])).tolist()
    [[2.0, 0.0], [0.0, 4.0]]
    """
    require_chunk_size(chunk_size)

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        function, chosen = of_arguments(func, argnums, args, kwargs)
        _real("jacrev: the input", chosen)
        result, pull, *aux = vjp(function, chosen, has_aux=has_aux)
        outputs = _real("jacrev: the result", result)
        (rows,) = vmap(pull, chunk_size=chunk_size)(_basis(outputs))

        def blocks(output: Tensor, span: slice) -> Any:
            return trees.mapped(lambda x: x[span].reshape((*output._shape, *x._shape[1:])), rows)

        jacobian = outputs.filled(list(map(blocks, outputs.leaves, _spans(outputs.leaves))))
        return (jacobian, *aux) if has_aux else jacobian

    return differentiated


def jacfwd(
    func: Callable[..., Any],
    argnums: ArgNums = 0,
    has_aux: bool = False,
    *,
    randomness: str = "error",
) -> Callable[..., Any]:
    """As `jacrev`, but column by column, which is cheaper where there are fewer inputs.

    `func` runs under `vmap`, which is given `randomness`.

    >>> flow.func.jacfwd(lambda t: flow.stack([t, t * t]))(flow.tensor(3.0)).tolist()
    [1.0, 6.0]
    """

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        function, chosen = of_arguments(func, argnums, args, kwargs)
        inputs = _real("jacfwd: the input", chosen)

        def push(tangent: Any) -> tuple:
            return jvp(function, (chosen,), (tangent,), has_aux=has_aux)[1:]

        columns, *aux = vmap(push, randomness=randomness)(_basis(inputs))
        _real("jacfwd: the result", columns)

        def blocks(batch: Tensor) -> Any:
            last, shape = batch.movedim(0, -1), batch._shape[1:]
            pairs = zip(inputs.leaves, _spans(inputs.leaves))
            return inputs.filled([last[..., s].reshape((*shape, *x._shape)) for x, s in pairs])

        jacobian = trees.mapped(blocks, columns)
        return (jacobian, *trees.mapped(lambda batch: batch[0], aux)) if has_aux else jacobian

    return differentiated


def hessian(func: Callable[..., Any], argnums: ArgNums = 0) -> Callable[..., Any]:
    """The function that gives the second derivatives of `func`: `jacfwd` of `jacrev`.

    >>> flow.func.hessian(lambda x: x[0] * x[1] ** 2)(flow.tensor([1.0, 3.0])).tolist()
    [[0.0, 6.0], [6.0, 2.0]]
    """
    return jacfwd(jacrev(func, argnums), argnums)
