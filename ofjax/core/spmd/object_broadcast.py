"""What ranks tell each other besides elements: shapes, errors, and Python objects.

Whoever can reach a job's ports can pose as a rank. So only `broadcast_object` and `gather_objects`,
by which the user asks for any object, unpickle freely what another rank has sent.
"""

from __future__ import annotations

import contextlib
import io
import json
import pickle
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ofjax.core.dtype import dtypes
from ofjax.core.tensor.base import TensorBase
from ofjax.engine.cluster import world
from ofjax.engine.cluster.lockstep.lineage import checksum_of
from ofjax.engine.place import GlobalLayout
from ofjax.engine.spmd import collectives
from ofjax.engine.spmd.collectives import EVERYONE
from ofjax.engine.value import Spec

if TYPE_CHECKING:
    from ofjax._tensor import Tensor

_DTYPES = [dtype.numpy for dtype in dtypes()]
_MAX_DIMENSIONS = 64
_DONE, _FAILED = b"+", b"-"


def require_rank(rank: int, ranks: Sequence[int] = EVERYONE) -> None:
    """Refuse a rank that the job does not have, or that is not among these."""
    if rank not in range(world.WORLD_SIZE):
        raise RuntimeError(f"rank {rank!r} does not exist in a job of {world.WORLD_SIZE}")
    if rank not in ranks:
        raise RuntimeError(f"rank {rank} is not among the ranks {list(ranks)} of this call")


def require_same_on_all(array: np.ndarray, place: GlobalLayout) -> None:
    """Refuse data for a global tensor unless all its ranks have the same."""
    if place.is_here and len(place.ranks) > 1:
        rows = collectives.exchange([checksum_of(array)], place.ranks, "making a global tensor")
        if len({checksum for (checksum,) in rows}) > 1:
            raise RuntimeError(
                f"the ranks of {place} gave different data for one global tensor. Seed them alike, "
                "or make a local tensor and call to_global, which takes a piece from each."
            )


def spec_as_numbers(spec: Spec) -> list[int]:
    """A dtype and a shape as a row of fixed length, to tell another rank."""
    padding = [-1] * (_MAX_DIMENSIONS - len(spec.shape))
    return [_DTYPES.index(spec.dtype), *spec.shape, *padding]


def spec_from_numbers(row: Sequence[int]) -> Spec:
    """The inverse of `spec_as_numbers`."""
    return Spec(tuple(size for size in row[1:] if size >= 0), _DTYPES[row[0]], None)


def broadcast_object(obj: Any, src: int = 0, ranks: Sequence[int] = EVERYONE) -> Any:
    """The object that the rank `src` gave, on each of the ranks.

    It travels as a pickle, which can run any code, so use this only on a network that you trust.
    """
    require_rank(src, ranks)
    data = pickle.dumps(obj) if src == world.RANK else b""
    data = collectives.broadcast_bytes(data, src, "the broadcast of an object", ranks)
    return obj if src == world.RANK else pickle.loads(data)


def gather_objects(obj: Any, ranks: Sequence[int], dst: int | None = None) -> list[Any]:
    """The object that each of the ranks gave, as pickles again. With `dst`, others get none."""
    purpose = "gathering objects" if dst is None else f"gathering objects to rank {dst}"
    pickles = collectives.all_gather_bytes(pickle.dumps(obj), purpose, ranks)
    return list(map(pickle.loads, pickles)) if dst in (None, world.RANK) else []


def done_by(rank: int, work: Callable[[], bytes | None], purpose: str) -> bytes:
    """Have one rank do something, and give every rank the bytes that it returns, or its error."""
    require_rank(rank)
    try:
        result = work() if rank == world.RANK else None
    except Exception as error:
        collectives.broadcast_bytes(_FAILED + _error_as_json(error), rank, purpose)
        raise
    answer = collectives.broadcast_bytes(_DONE + (result or b""), rank, purpose)
    if answer.startswith(_FAILED):
        failure = _error_from_json(answer.removeprefix(_FAILED))
        failure.add_note(f"This happened on rank {rank}.")
        raise failure
    return answer.removeprefix(_DONE)


def _error_as_json(error: Exception) -> bytes:
    classes = [(kind.__module__, kind.__qualname__) for kind in type(error).__mro__]
    arguments = error.args
    if isinstance(error, OSError) and error.filename is not None:
        arguments = (error.errno, error.strerror, error.filename)
    return json.dumps([classes, arguments, str(error)], default=str, skipkeys=True).encode()


def _error_from_json(text: bytes) -> Exception:
    """An error of the nearest class that is imported here, and prints as the original did."""
    classes, arguments, message = json.loads(text)
    for module, name in classes:
        kind = getattr(sys.modules.get(module), "__dict__", {}).get(name)
        if isinstance(kind, type) and issubclass(kind, Exception):
            # No constructor but a built-in one may run on what another rank has sent.
            base: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
            for given in (arguments, [message]):
                with contextlib.suppress(Exception):
                    base.__init__(error := base.__new__(kind, *given), *given)
                    if str(error) == message:
                        return error
    return RuntimeError(message)


def without_tensors(obj: Any) -> tuple[bytes, list[Tensor]]:
    """A pickle of the object that only numbers its tensors, and those tensors."""
    numbers: dict[Any, int] = {}

    class Pickler(pickle.Pickler):
        def persistent_id(self, item: Any) -> int | None:
            return numbers.setdefault(item, len(numbers)) if isinstance(item, TensorBase) else None

    Pickler(stream := io.BytesIO()).dump(obj)
    return stream.getvalue(), list(numbers)


def with_tensors(frame: bytes, tensors: Sequence[Tensor]) -> Any:
    """The inverse of `without_tensors`, for a pickle that this process has made."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> Tensor:
            return tensors[number]

    return Unpickler(io.BytesIO(frame)).load()
