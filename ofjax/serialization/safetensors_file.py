"""Reads safetensors files."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import safetensors

from ofjax.core import dtype as dtypes

_DTYPES = {
    "BOOL": dtypes.bool,
    "U8": dtypes.uint8,
    "I8": dtypes.int8,
    "I16": dtypes.int16,
    "I32": dtypes.int32,
    "I64": dtypes.int64,
    "F16": dtypes.float16,
    "BF16": dtypes.bfloat16,
    "F32": dtypes.float32,
    "F64": dtypes.float64,
    "C64": dtypes.complex64,
}


def read_safetensors(source: Path | IO[bytes]) -> Iterator[tuple[str, np.ndarray]]:
    """Each array, with its name. A stream, unlike a file, is held in memory twice meanwhile."""
    if isinstance(source, Path):
        with safetensors.safe_open(source, "numpy") as file:
            yield from ((name, file.get_tensor(name)) for name in file.offset_keys())
        return
    for name, entry in sorted(safetensors.deserialize(source.read())):
        if entry["dtype"] not in _DTYPES:
            raise ValueError(
                f"{name} has the element type {entry['dtype']}, which no tensor can hold"
            )
        yield (
            name,
            np.frombuffer(entry["data"], _DTYPES[entry["dtype"]].numpy).reshape(entry["shape"]),
        )
