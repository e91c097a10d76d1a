"""Reads safetensors files."""

import io
import math
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import safetensors

from ofjax.core import dtype as dtypes

_DTYPES = {
    "BOOL": dtypes.bool,
    "U8": dtypes.uint8,
    "U16": dtypes.uint16,
    "U32": dtypes.uint32,
    "U64": dtypes.uint64,
    "I8": dtypes.int8,
    "I16": dtypes.int16,
    "I32": dtypes.int32,
    "I64": dtypes.int64,
    "F8_E4M3": dtypes.float8_e4m3fn,
    "F8_E5M2": dtypes.float8_e5m2,
    "F16": dtypes.float16,
    "BF16": dtypes.bfloat16,
    "F32": dtypes.float32,
    "F64": dtypes.float64,
    "C64": dtypes.complex64,
}


def read_safetensors(source: Path | IO[bytes]) -> Iterator[tuple[str, np.ndarray]]:
    """Each array, with its name."""
    if not isinstance(source, Path):
        with tempfile.TemporaryDirectory() as folder:
            with (path := Path(folder, "stream")).open("wb") as copy:
                shutil.copyfileobj(source, copy)
            yield from read_safetensors(path)
        return
    # The library checks that the arrays fill the rest of the file, in this order. Its own reading
    # maps the file as well as copying it, which takes twice the memory.
    with safetensors.safe_open(source, "numpy") as index, source.open("rb") as file:
        file.seek(int.from_bytes(file.read(8), "little"), io.SEEK_CUR)
        for name in index.offset_keys():
            entry = index.get_slice(name)
            if (code := entry.get_dtype()) not in _DTYPES:
                raise ValueError(f"{name} has the element type {code}, which no tensor can hold")
            shape = entry.get_shape()
            yield name, np.fromfile(file, _DTYPES[code].numpy, math.prod(shape)).reshape(shape)
