"""Pytrees, split into their arrays or tensors and all else."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import numpy as np

from ofjax._tensor import Tensor
from ofjax.engine.value import Number


class Frame(NamedTuple):
    """A pytree without its arrays. A number comes with its text, so that 1 is not 1.0."""

    structure: Any
    leaves: tuple[tuple[str, Any] | None, ...]

    def filled(self, arrays: Iterable[Any]) -> Any:
        remaining = iter(arrays)
        return self.structure.unflatten(
            [leaf[1] if leaf else next(remaining) for leaf in self.leaves]
        )


def split(tree: Any) -> tuple[Frame, list[Any]]:
    """The frame of a pytree, and its arrays and tensors."""
    leaves, structure = jax.tree.flatten(tree)
    are_data = [isinstance(leaf, Tensor | jax.Array | np.ndarray | np.generic) for leaf in leaves]
    others = tuple(
        None if is_data else (repr(x) if isinstance(x, Number) else "", x)
        for x, is_data in zip(leaves, are_data)
    )
    return Frame(structure, others), [leaf for leaf, is_data in zip(leaves, are_data) if is_data]
