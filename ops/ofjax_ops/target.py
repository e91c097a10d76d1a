"""What an op is being traced for, as far as that decides how it is computed."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import jax
from jax import Array
from jax.sharding import Mesh, PartitionSpec


class Target(NamedTuple):
    """A device, and the user's switches for it.

    Attributes:
        platform: JAX's name for the kind of device: "cpu", "gpu" or "tpu".
        capability: An NVIDIA GPU's compute capability.
        kernels: Whether Pallas kernels run where they were measured to pay, always, or never.
        tf32_products: Whether float32 matrix products may round their operands to TF32.
        tf32_convolutions: The same for convolutions.
        mesh: The devices of a program, if the op's first operand is split among several.
        splits: For each axis of that operand, the axes of the mesh that split it.
    """

    platform: str = "cpu"
    capability: tuple[int, ...] = ()
    kernels: Literal["auto", "on", "off"] = "off"
    tf32_products: bool = False
    tf32_convolutions: bool = False
    mesh: Mesh | None = None
    splits: tuple[tuple[str, ...], ...] = ()

    def along(self, *axes: int | None) -> "Target":
        """The target for an operand that has these axes of the first one. None is a new axis."""
        if self.mesh is None:
            return self
        return self._replace(splits=tuple(() if a is None else self.splits[a] for a in axes))

    def on_each_shard(
        self, function: Callable[..., Array], rank: int, batched: Sequence, shared: Sequence = ()
    ) -> Array:
        """`function(*batched, *shared)`, of which XLA cannot know that it may be split.

        The first `rank` axes of the result and of each batched operand are a batch, or have size 1.
        """
        if (mesh := self.mesh) is None:
            return function(*batched, *shared)
        splits = [
            names if size % math.prod(mesh.shape[name] for name in names) == 0 else ()
            for size, names in zip(batched[0].shape[:rank], self.splits)
        ]

        def split(x: Any) -> PartitionSpec:
            shape = () if x is None else x.shape
            return PartitionSpec(*[s if s and size > 1 else None for size, s in zip(shape, splits)])

        specs = *map(split, batched), *[PartitionSpec()] * len(shared)
        return jax.shard_map(
            function, mesh=mesh, in_specs=specs, out_specs=specs[0], check_vma=False
        )(*batched, *shared)


HOST = Target()
