"""`vmap`: its arguments, its chunks and its random keys."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ofjax._tensor import Tensor
from ofjax.core import trees
from ofjax.core.dispatch.dispatcher import dispatch, value_of
from ofjax.core.staging.batching import Outer
from ofjax.core.staging.capture import Feed, numbers_for
from ofjax.core.tensor.base import edge_of
from ofjax.engine.place import CPU
from ofjax.func.batch import Batch, Result
from ofjax.functions.shape import cat
from ofjax_ops import random


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """Turn a function of one example into one of a batch, without a loop.

    `in_dims` says which dimension of each positional argument is the batch, or None for one that
    all examples share, and `out_dims` says where it goes in the results. Each is a number, or is
    nested as the arguments or the results are. Keyword arguments are shared.

    Random draws raise, unless `randomness` is "same" or "different" for all examples. With
    `chunk_size`, the function runs once for each group of so many.

    >>> rows, weights = flow.tensor([[1.0, 2.0], [3.0, 4.0]]), flow.tensor([1.0, 10.0])
    >>> flow.func.vmap(flow.dot, in_dims=(0, None))(rows, weights).tolist()
    [21.0, 43.0]
    """
    if randomness not in ("error", "different", "same"):
        raise RuntimeError(f"randomness must be 'error', 'different' or 'same', not {randomness!r}")
    require_chunk_size(chunk_size)

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        frame, leaves = trees.split(args, object)
        batches = {
            position: _batch_first(leaves[position], dim)
            for position, dim in enumerate(_dims("in_dims", in_dims, args))
            if dim is not None
        }
        size = _common_size(batches.values(), in_dims)

        def on_example(*examples: Tensor) -> Any:
            given = dict(enumerate(leaves)) | dict(zip(batches, examples))
            return func(*frame.filled(given.values()), **kwargs)

        keys, step = _Keys(randomness, size), chunk_size or max(size, 1)
        spans = [slice(start, min(start + step, size)) for start in range(0, max(size, 1), step)]
        chunks = [_Chunk(on_example, list(batches.values()), span, keys) for span in spans]
        first = chunks[0]
        # A lone result may have its dimension in a tuple of one.
        is_wrapped = isinstance(first.tree, Tensor) and isinstance(out_dims, tuple)
        dims = _dims("out_dims", out_dims, (first.tree,) if is_wrapped else first.tree)
        columns = zip(*[chunk.results for chunk in chunks])
        return first.frame.filled(map(_joined, columns, dims))

    return mapped


def require_chunk_size(chunk_size: int | None) -> None:
    """Refuse a size that no chunk can have."""
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"chunk_size must be None or at least 1, not {chunk_size}")


def _dims(name: str, dims: Any, tree: Any) -> list[int | None]:
    """The entry of `dims` for each leaf of the tree."""
    try:
        found = trees.spread(dims, tree)
    except LookupError as error:
        what = "arguments" if name == "in_dims" else "results"
        message = f"vmap: {name}={dims!r} is not nested as the {what} are, at {error.args[0]}"
        raise ValueError(message) from None
    if not all(dim is None or isinstance(dim, int) for dim in found):
        raise ValueError(f"vmap: {name} can hold only integers and None, but is {dims!r}")
    return found


def _batch_first(argument: Any, dim: int) -> Tensor:
    if not isinstance(argument, Tensor):
        raise ValueError(
            f"vmap: in_dims has {dim} for an argument of type {type(argument).__name__}. "
            "Only tensors can be mapped: give None for it."
        )
    if not -argument.ndim <= dim < argument.ndim:
        raise ValueError(f"vmap: in_dims has {dim} for a tensor of shape {argument._shape}")
    return argument.movedim(dim, 0) if dim else argument


def _common_size(batches: Iterable[Tensor], in_dims: Any) -> int:
    sizes = [batch._shape[0] for batch in batches]
    if not sizes:
        raise ValueError(f"vmap needs a positional tensor to map over, but in_dims={in_dims!r}")
    if len(set(sizes)) > 1:
        raise ValueError(f"vmap: the mapped dimensions must have one size, but have {sizes}")
    return sizes[0]


class _Keys:
    """The random keys of one call. Its chunks share them, so chunking changes no draw."""

    def __init__(self, randomness: str, size: int) -> None:
        self._randomness, self._size = randomness, size
        self._drawn: list[Any] = []

    def for_chunk(self, span: slice) -> Callable[[Feed], Outer]:
        turns = itertools.count()
        return lambda feed: self._key(next(turns), feed, span)

    def _key(self, turn: int, feed: Feed, span: slice) -> Outer:
        if self._randomness == "error":
            raise RuntimeError(
                "vmap: the function draws random numbers. Pass randomness='different' or 'same' "
                "to say what each example should get, or for dropout call eval() on the module."
            )
        if turn == len(self._drawn):
            self._drawn += numbers_for([feed])
        if self._randomness == "same":
            return Outer(self._drawn[turn])
        static = {"shape": (self._size,), "dtype": np.dtype(np.int64)}
        keys = dispatch(random.integers, self._drawn[turn], 0, 2**63 - 1, place=CPU, **static)
        return Outer(value_of(keys[span]), True)


class _Chunk:
    """The function's call on a span of the examples.

    Attributes:
        tree: What it returned, with stand-ins for tensors.
        frame: That, without its leaves.
        results: Those leaves, with a `Result` for each tensor.
    """

    def __init__(
        self, function: Callable[..., Any], batches: list[Tensor], span: slice, keys: _Keys
    ) -> None:
        size = span.stop - span.start
        inputs = [batch if size == batch._shape[0] else batch[span] for batch in batches]
        written: list[Tensor] = []

        def on_examples(*examples: Tensor) -> list[Tensor]:
            before, edges = [x._storage.value for x in examples], list(map(edge_of, examples))
            self.tree = function(*examples)
            self.frame, self.results = trees.split(self.tree, object)
            changed = [i for i, x in enumerate(examples) if x._storage.value is not before[i]]
            for i in changed:  # A write under no_grad, or through detach(), leaves the history.
                written.append(
                    inputs[i].detach() if edge_of(examples[i]) is edges[i] else inputs[i]
                )
            tensors = [leaf for leaf in self.results if isinstance(leaf, Tensor)]
            return [*tensors, *[examples[position] for position in changed]]

        found = iter(Batch(size, keys.for_chunk(span)).call(on_examples, inputs))
        self.results = [next(found) if isinstance(x, Tensor) else x for x in self.results]
        for target, (new, _) in zip(written, found):
            target.copy_(new)


def _joined(chunks: Sequence[Any], dim: int | None) -> Any:
    """One result, from what each chunk gave for it."""
    first = chunks[0]
    if not isinstance(first, Result):
        if dim is not None:
            raise ValueError(
                f"vmap: the function must return tensors, but returned a {type(first).__name__}. "
                "To pass that through, give None for it in out_dims."
            )
        return first
    if dim is None:
        if first.varies:
            raise ValueError("vmap: out_dims has None for a result that differs among the examples")
        return first.tensor[0]
    whole = first.tensor if len(chunks) == 1 else cat([chunk.tensor for chunk in chunks])
    return whole.movedim(0, dim) if dim else whole
