"""OFRecord files: protobuf messages, each behind its length as a little-endian int64."""

from __future__ import annotations

import itertools
import math
import os
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ofjax.readers.pipeline import Sample

_LENGTH = struct.Struct("<q")
_LISTS = {"float_list": "f4", "double_list": "f8", "int32_list": "i4", "int64_list": "i8"}


def records_in(path: str) -> Iterator[Sample]:
    """The messages of one file, not yet parsed."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        for number in itertools.count():
            if not (header := file.read(_LENGTH.size)):
                return
            origin, left = f"{path}, record {number}", size - file.tell()
            if len(header) < _LENGTH.size:
                raise ValueError(f"{origin}: the file is cut off within the record's length")
            (length,) = _LENGTH.unpack(header)
            if not 0 < length <= left:
                raise ValueError(
                    f"{origin}: its length is given as {length} bytes, and {left} are left. The "
                    "file is cut off, or is no OFRecord file."
                )
            yield Sample(file.read(length), origin)


def epochs(parts: Sequence[str], own: range, reshuffles: bool) -> Iterator[Sample]:
    """The records of a rank's own parts, for ever. All ranks may deal the parts anew alike."""
    for path in parts if reshuffles else [parts[i] for i in own]:
        if not os.path.isfile(path):
            raise FileNotFoundError(
                f"the part {path} does not exist. Check data_part_num={len(parts)}, and "
                "part_name_suffix_length, which is 5 for names such as part-00000."
            )
    order = list(parts)
    for epoch in itertools.count(1):
        paths = [order[i] for i in own]
        if not any(map(os.path.getsize, paths)):
            raise ValueError(f"there are no records in {', '.join(paths)}")
        for path in paths:
            yield from records_in(path)
        if reshuffles:
            np.random.default_rng(epoch).shuffle(order)


def through_a_pool(samples: Iterator[Sample], size: int, seed: Sequence[int]) -> Iterator[Sample]:
    """The samples, shuffled: each new one takes the place of a random one that was waiting."""
    pool, rng = list(itertools.islice(samples, size)), np.random.default_rng(seed)
    while True:
        for place in rng.integers(size, size=1024).tolist():
            yield pool[place]
            pool[place] = next(samples)


def parsed(message: bytes) -> Any:
    """A record's features, by name."""
    from ofjax.core.record import record_pb2  # isort: skip  # It explains a missing protobuf.
    from google.protobuf.message import DecodeError

    try:
        return record_pb2.OFRecord.FromString(message).feature
    except DecodeError:
        raise ValueError(f"its {len(message)} bytes are no OFRecord message") from None


def _list_of(features: Any, name: str) -> tuple[str, Any]:
    if name not in features or (kind := features[name].WhichOneof("kind")) is None:
        raise ValueError(f"it has no feature {name!r}, only {sorted(set(features) - {name})}")
    return kind, getattr(features[name], kind).value


def bytes_of(features: Any, name: str) -> np.ndarray:
    """The one string of bytes that a feature holds."""
    kind, values = _list_of(features, name)
    if kind != "bytes_list" or len(values) != 1:
        raise ValueError(f"{name!r} must be one string of bytes, not a {kind} of {len(values)}")
    return np.frombuffer(values[0], np.uint8)


def numbers_of(
    features: Any, name: str, shape: tuple[int, ...], may_be_short: bool, may_be_long: bool
) -> np.ndarray:
    """A feature in a shape, perhaps cut to it or filled up with zeros. Bytes count as int8."""
    kind, values = _list_of(features, name)
    if kind == "bytes_list":
        numbers, may_be_long = bytes_of(features, name).view(np.int8), True
    else:
        numbers = np.array(values, _LISTS[kind])
    count = math.prod(shape)
    if len(numbers) != count:
        if not (may_be_short if len(numbers) < count else may_be_long):
            raise ValueError(
                f"{name!r} has {len(numbers)} values, and the shape {shape} needs {count}. "
                "truncate=True cuts it, or fills it up with zeros."
            )
        numbers = np.pad(numbers[:count], (0, max(count - len(numbers), 0)))
    return numbers.reshape(shape)


def write_ofrecord(path: str | os.PathLike, records: Iterable[Mapping[str, Any]]) -> None:
    """Write one part of a data set for `nn.OFRecordReader`. An error leaves `path` as it was.

    A record maps names to bytes, text, numbers or arrays, which are flattened. Text is stored as
    UTF-8, float64 arrays and Python's floats as doubles, and integers as int32 or int64.
    """
    from ofjax.core.record import record_pb2

    draft = Path(f"{os.fspath(path)}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            for number, features in enumerate(records):
                if not features:
                    raise ValueError(f"record {number} has no features")
                lists = {name: _feature(item, name, number) for name, item in features.items()}
                message = record_pb2.OFRecord(feature=lists).SerializeToString(deterministic=True)
                file.write(_LENGTH.pack(len(message)) + message)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _feature(item: Any, name: str, number: int) -> dict[str, Any]:
    if isinstance(item, str | bytes | bytearray):
        return {"bytes_list": {"value": [item.encode() if isinstance(item, str) else bytes(item)]}}
    array = np.asarray(item)
    for kind in ("int32_list", "int64_list") if array.dtype.kind != "f" else [*_LISTS][:2]:
        if np.can_cast(array.dtype, _LISTS[kind]):
            return {kind: {"value": array.astype(_LISTS[kind]).ravel().tolist()}}
    raise TypeError(f"record {number}: an OFRecord cannot hold {name!r}, which is {array.dtype}")
