"""Communication between ranks, on local arrays. Every rank that is named must make the call."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ofjax.engine.cluster import job, world
from ofjax.engine.cluster.lockstep.handshake import Purpose
from ofjax.engine.cluster.lockstep.lineage import digest_of
from ofjax.engine.diagnostics.counters import counters
from ofjax.engine.place import GlobalLayout, Shape
from ofjax.engine.spmd.sharding import mesh_of
from ofjax.engine.value import plain
from ofjax.engine.xla import runtime
from ofjax.engine.xla.compiler import compile_for, finished

Route = tuple[int, int]

EVERYONE = tuple(range(world.WORLD_SIZE))

_AXIS = "axis0"
_REDUCTIONS: dict[str, Callable[..., Array]] = {
    "sum": jnp.sum,
    "product": jnp.prod,
    "min": jnp.min,
    "max": jnp.max,
    "band": jnp.bitwise_and.reduce,
    "bor": jnp.bitwise_or.reduce,
    "bxor": jnp.bitwise_xor.reduce,
}
_COLLECTIVE = re.compile(r" (all-(reduce|gather|to-all)|reduce-scatter|collective-\w+)(-start)?\(")


def launcher(executable: Any, mesh: Mesh, digest: int = 0) -> Callable[..., Any]:
    """What runs a program on a mesh. One without collectives may be run by a rank on its own."""
    if mesh.size == 1 or not _COLLECTIVE.search(executable.as_text()):
        return executable
    is_on_cpu = mesh.devices.flat[0].platform == "cpu"

    def launch(*arguments: Array) -> Any:
        counters.communications += 1
        with job.communicating(mesh, digest):
            results = executable(*arguments)
            # A GPU's stream keeps the order of launches, but gloo mixes up those that overlap.
            return jax.block_until_ready(results) if is_on_cpu else results

    return launch


@lru_cache(maxsize=512)
def _collective(
    function: Callable[..., Array],
    options: tuple,
    shape: Shape,
    dtype: np.dtype,
    place: GlobalLayout,
) -> Callable[[Any], Array]:
    mesh, device = mesh_of(place), runtime.jax_device(place)
    # The ranks' arrays are joined along their first axis, as that needs no copy.
    by_rank = PartitionSpec(_AXIS)
    joined = (mesh.size * shape[0], *shape[1:])
    sharding = NamedSharding(mesh, by_rank)

    def collective(array: Array) -> Array:
        return jax.shard_map(
            lambda own: function(own, *options), mesh=mesh, in_specs=by_rank, out_specs=by_rank
        )(array)

    argument = jax.ShapeDtypeStruct(joined, dtype, sharding=sharding)
    digest = digest_of(function.__name__, options, shape, dtype, place)
    launch = launcher(finished(compile_for(collective, [argument], sharding)), mesh, digest)

    def run(array: Any) -> Array:
        shards = [jax.device_put(array, device)]
        result = launch(jax.make_array_from_single_device_arrays(joined, sharding, shards))
        return result.addressable_data(0)

    return run


def _run(function: Callable[..., Array], array: Any, place: GlobalLayout, *options: Any) -> Array:
    return _collective(function, options, array.shape, plain(array.dtype), place)(array)


def _sum(own: Array) -> Array:
    return lax.psum(own, _AXIS).astype(own.dtype)


def _gather(own: Array) -> Array:
    return lax.all_gather(own, _AXIS)


def _combined(parts: Array, op: str) -> Array:
    """The reduction of the first axis, in the same dtype."""
    return _REDUCTIONS[op](parts, axis=0).astype(parts.dtype)


def _gather_and_combine(own: Array, op: str) -> Array:
    return _combined(_gather(own), op)


def _combine_and_scatter(own: Array, op: str) -> Array:
    # Not `psum_scatter`: gloo gives that up if a rank is 30 s late.
    parts = _swap(own).reshape(lax.axis_size(_AXIS), -1, *own.shape[1:])
    return _combined(parts, op)


def _swap(own: Array) -> Array:
    return lax.all_to_all(own, _AXIS, 0, 0, tiled=True)


def _permute(own: Array, routes: tuple[Route, ...]) -> Array:
    return lax.ppermute(own, _AXIS, routes)


def all_reduce(array: Any, place: GlobalLayout, op: str = "sum") -> Array:
    """The ranks' arrays, reduced. Here and below, `place` is a row, and no array is 0-d."""
    return _run(_sum, array, place) if op == "sum" else _run(_gather_and_combine, array, place, op)


def all_gather(array: Any, place: GlobalLayout) -> Array:
    """The ranks' arrays, stacked."""
    return _run(_gather, array, place)


def reduce_scatter(array: Any, place: GlobalLayout, op: str = "sum") -> Array:
    """This rank's part, along the first axis, of the ranks' arrays once they are reduced."""
    return _run(_combine_and_scatter, array, place, op)


def all_to_all(array: Any, place: GlobalLayout) -> Array:
    """This rank's part, along the first axis, of each rank's array, joined."""
    return _run(_swap, array, place)


def all_to_all_uneven(parts: Sequence[np.ndarray], purpose: str) -> list[np.ndarray]:
    """Send `parts[r]` to each rank `r` of the job, and return what each has sent here.

    The parts may differ in length. They travel padded to a power of two, to need few programs.
    """
    everyone = GlobalLayout.everyone("cpu")
    lengths = np.array(exchange(list(map(len, parts)), everyone.ranks, purpose))
    longest = 2 ** int(lengths.max()).bit_length()
    sent = np.zeros((len(parts), longest, *parts[0].shape[1:]), parts[0].dtype)
    for padded, part in zip(sent, parts):
        padded[: len(part)] = part
    with Purpose(purpose):
        received = np.asarray(all_to_all(sent, everyone))
    return [padded[:length] for padded, length in zip(received, lengths[:, world.RANK])]


def send(array: Any, kind: str, routes: Sequence[Route]) -> Any:
    """Send along each route, from one rank to another. Returns what came, or else `array`.

    A rank is the end of one route at most, and then its own array gives only the shape and dtype.
    """
    result, waiting = array, [(source, end) for source, end in routes if source != end]
    if not array.size:
        return array
    while waiting:
        # One permutation takes one route from each source.
        batch = list(dict(reversed(waiting)).items())
        waiting = [route for route in waiting if route not in batch]
        ranks = sorted({rank for route in batch for rank in route})
        if world.RANK in ranks:
            indices = tuple((ranks.index(source), ranks.index(end)) for source, end in batch)
            own = array if array.ndim else array[None]
            received = _run(_permute, own, GlobalLayout.over(kind, ranks), indices)
            if any(end == world.RANK for _, end in batch):
                result = received if array.ndim else received[0]
    return result


def exchange(numbers: Sequence[int], ranks: Sequence[int], purpose: str) -> list[list[int]]:
    """The numbers that each of the ranks gave. All give equally many, for the same purpose."""
    if len(ranks) == 1:
        return [list(numbers)]
    with Purpose(purpose):
        gathered = all_gather(np.array(numbers, np.int64), GlobalLayout.over("cpu", ranks))
    return np.asarray(gathered).tolist()


def meet(ranks: Sequence[int] = EVERYONE) -> None:
    """Wait until each of the ranks has called this, for the same purpose."""
    if len(ranks) > 1:
        counters.communications += 1
        with job.in_step(tuple(ranks)):
            pass


def broadcast_bytes(
    data: bytes, source: int, purpose: str, ranks: Sequence[int] = EVERYONE
) -> bytes:
    """The bytes that one of the ranks gave, on each of them."""
    purpose = f"{purpose} from rank {source}"
    (length,) = exchange([len(data)], ranks, purpose)[ranks.index(source)]
    own = np.frombuffer(data if source == world.RANK else bytes(length), np.uint8)
    with Purpose(purpose):
        return np.asarray(send(own, "cpu", [(source, rank) for rank in ranks])).tobytes()


def all_gather_bytes(data: bytes, purpose: str, ranks: Sequence[int] = EVERYONE) -> list[bytes]:
    """The bytes that each of the ranks gave. They travel padded to a power of two."""
    if len(ranks) == 1:
        return [data]
    lengths = [length for (length,) in exchange([len(data)], ranks, purpose)]
    own = np.frombuffer(data.ljust(2 ** max(lengths).bit_length()), np.uint8)
    with Purpose(purpose):
        rows = np.asarray(all_gather(own, GlobalLayout.over("cpu", ranks)))
    return [row[:length].tobytes() for row, length in zip(rows, lengths)]
