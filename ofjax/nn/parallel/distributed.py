"""`DistributedDataParallel`: a copy of a module on each rank, with their gradients averaged."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from ofjax._tensor import Tensor
from ofjax.core.context import context
from ofjax.core.dispatch.dispatcher import run, value_of
from ofjax.core.tensor.base import wrap
from ofjax.core.tensor.mutation import write_all
from ofjax.engine.cluster import world
from ofjax.engine.cluster.lockstep.handshake import Purpose
from ofjax.engine.cluster.lockstep.lineage import digest_of
from ofjax.engine.place import GlobalLayout
from ofjax.engine.spmd import collectives
from ofjax.engine.value import Value, Zeros
from ofjax.nn.modules.module import Module
from ofjax.nn.parallel.sparse import average_sparse_gradients
from ofjax_ops import buckets

M = TypeVar("M", bound=Module)

_BUCKET_BYTES = 2**25

# Kept outside the module, so that a copy or a pickle of it is an ordinary module.
_replicas: weakref.WeakKeyDictionary[Module, Replica] = weakref.WeakKeyDictionary()
_serials = itertools.count(1)


def DistributedDataParallel(
    module: M,
    *,
    broadcast_buffers: bool = True,
    broadcast_parameters: bool = True,
    bucket_size: int = 10,
    use_bucket: bool = True,
) -> M:
    """Have each `backward()` average the module's gradients over all ranks. Returns the module.

    It starts from rank 0's parameters, and takes rank 0's buffers before each forward pass. A
    parameter that a rank did not use counts as a gradient of zero there. `bucket_size` and
    `use_bucket` are hints without effect: gradients always travel in a few large buckets.
    """
    is_new = replica_of(module) is None
    if replicate(module, broadcast_buffers, broadcast_parameters) and is_new:
        module.register_forward_pre_hook(_before_forward)
    return module


def replicate(module: Module, shares_buffers: bool, shares_parameters: bool) -> Replica | None:
    """Make a module like rank 0's, and start averaging its gradients. One rank needs neither."""
    if any(tensor.is_global for tensor in (*module.parameters(), *module.buffers())):
        raise RuntimeError(
            "DistributedDataParallel needs a local module. A global one is data parallel already, "
            "if its inputs are split."
        )
    if world.WORLD_SIZE == 1:
        return None
    if shares_parameters:
        write_all(_from_first_rank(module.parameters(), "the parameters of a new DDP module"))
    replica = _replicas[module] = Replica(module, shares_buffers)
    write_all(replica.first_ranks_buffers("at the start"))
    replica.watch(module)
    return replica


def replica_of(module: Module) -> Replica | None:
    """What `replicate` returned for this module."""
    return _replicas.get(module)


def _before_forward(module: Module, inputs: tuple) -> None:
    if replica := replica_of(module):
        replica.watch(module)  # It may have gained parameters.
        replica.update_buffers(module)


class Replica:
    """What a module does to stay like its copies on the other ranks.

    Attributes:
        averages: Whether a backward pass averages the gradients, or leaves them to add up.
        skips_unused: Whether a parameter that no rank has used stays without a gradient.
    """

    averages, skips_unused = True, False

    def __init__(self, module: Module, shares_buffers: bool) -> None:
        self._module, self.shares_buffers = weakref.ref(module), shares_buffers
        self._name = f"DDP module {next(_serials)}"  # Two may have the same shapes.
        # For each buffer, its value and rank 0's, as of the last backward pass. With those at hand,
        # one rank can evaluate without the others. None if training has gone on since.
        self._received: list[tuple[Tensor, Value, Value]] | None = []

    def watch(self, module: Module) -> None:
        for parameter in module.parameters():
            parameter._after_backward = self.average_gradients

    def first_ranks_buffers(self, when: str) -> list[tuple[Tensor, Value]]:
        module = self._module()
        buffers = module.buffers() if module is not None and self.shares_buffers else []
        return _from_first_rank(buffers, f"the buffers of {self._name} {when}")

    def update_buffers(self, module: Module) -> None:
        if context.capture is not None:
            return
        is_evaluating = not (module.training or context.grad_enabled)
        if is_evaluating and self._received is not None:
            write_all([(b, new) for b, old, new in self._received if value_of(b) is old])
        else:
            write_all(self.first_ranks_buffers("before a forward pass"))
        self._received = [] if is_evaluating else None

    def _used(self, parameters: list[Tensor]) -> list[Tensor]:
        """Those that have a gradient on some rank."""
        own, purpose = [p.grad is not None for p in parameters], f"finding what {self._name} used"
        rows = collectives.exchange(own, collectives.EVERYONE, purpose) if own else []
        return [parameter for parameter, flags in zip(parameters, zip(*rows)) if any(flags)]

    def average_gradients(self) -> None:
        if not self.averages:
            return
        if context.capture is not None:
            raise RuntimeError(
                "a Graph cannot train a DistributedDataParallel module. Make the module global "
                "with sbp.broadcast instead, and split its inputs."
            )
        if context.grad_enabled:
            raise RuntimeError("DistributedDataParallel cannot average under create_graph=True")
        module = Module() if (own := self._module()) is None else own
        trained: list[Tensor] = [p for p in module.parameters() if p.requires_grad]
        trained = self._used(trained) if self.skips_unused else trained
        sparse = average_sparse_gradients(module, trained, self._name)
        dense = [parameter for parameter in trained if parameter not in sparse]
        for parameter in dense:
            if parameter.grad is None:
                parameter.grad = wrap(Zeros(parameter._spec))
        groups = list(_buckets(parameter.grad for parameter in dense))
        # Everything is packed first, so that the whole pass is one program.
        vectors = [_packed(group, world.WORLD_SIZE) for group in groups]
        for grad in (grad for group in groups for grad in group if grad._view is None):
            grad._storage.store(Zeros(grad._spec))  # No program need output it.
        received = self.first_ranks_buffers("after a backward pass")
        self._received = [(b, value_of(b), new) for b, new in received]
        for group in groups:
            vector = vectors.pop(0)
            everyone = GlobalLayout.everyone(group[0]._place.kind)
            with _purpose(f"averaging the gradients of {self._name}", group):
                total = Value(vector.spec, collectives.all_reduce(vector.computed(), everyone))
            write_all(_unpacked(total, group))
        context.queue.executor = "fused"  # Every rank must round alike.


def _buckets(tensors: Iterable[Tensor]) -> Iterator[list[Tensor]]:
    """The tensors, in groups of one dtype and device that are worth a collective each."""
    filling: dict[Any, list[Tensor]] = {}
    sizes: dict[Any, int] = {}
    for tensor in tensors:
        spec = tensor._spec
        key = spec.dtype, spec.place
        filling.setdefault(key, []).append(tensor)
        sizes[key] = sizes.get(key, 0) + math.prod(spec.shape) * spec.dtype.itemsize
        if sizes[key] >= _BUCKET_BYTES:
            sizes[key] = 0
            yield filling.pop(key)
    yield from filling.values()


def _purpose(name: str, tensors: Sequence[Tensor]) -> Purpose:
    """A bucket's length alone would not show that the ranks have put different tensors in it."""
    shapes = tuple(tensor._shape for tensor in tensors)
    return Purpose(name, hash((digest_of(name), shapes)))


def _packed(tensors: Sequence[Tensor], divisor: int = 1) -> Value:
    return run(buckets.pack, *map(value_of, tensors), divisor=divisor)[0]


def _unpacked(vector: Value, tensors: Sequence[Tensor]) -> Iterable[tuple[Tensor, Value]]:
    return zip(tensors, run(buckets.unpack, vector, shapes=tuple(t._shape for t in tensors)))


def _from_first_rank(tensors: Iterable[Tensor], what: str) -> list[tuple[Tensor, Value]]:
    """The writes that make the tensors what they are on rank 0."""
    groups, routes = list(_buckets(tensors)), [(0, rank) for rank in range(world.WORLD_SIZE)]
    writes: list[tuple[Tensor, Value]] = []
    for group, vector in zip(groups, list(map(_packed, groups))):
        with _purpose(f"sharing {what}", group):
            received = collectives.send(vector.computed(), group[0]._place.kind, routes)
        if world.RANK != 0 and received.size:
            writes += _unpacked(Value(vector.spec, received), group)
    return writes
