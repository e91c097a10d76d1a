"""Reads the snapshots that OneFlow itself wrote.

A shard has numbered files of keys and of values, to which rows are only ever added. A snapshot's
`LIST` names a file of row numbers for each. No value lies across the end of a block.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ofjax.one_embedding.store import Chunk

_ROWS_AT_ONCE = 2**14


def exists(folder: Path) -> bool:
    """Whether OneFlow has put a snapshot in this folder."""
    return (folder / "LIST").exists()


def _setting(folder: Path, name: str) -> int:
    return int((folder.parents[1] / name).read_text())


def require_line_bytes(folder: Path, wanted: int) -> None:
    """Refuse a snapshot with lines of another size."""
    if (found := _setting(folder, "VALUE_SIZE")) != wanted:
        raise RuntimeError(
            f"{folder} has {found} bytes for each key, but {wanted} are wanted. Check "
            "embedding_dim, size_factor and dtype."
        )


def read_lines(folder: Path, width: int, dtype: np.dtype) -> Iterator[Chunk]:
    """A shard's keys and lines."""
    shard, line_bytes = folder.parents[1], width * dtype.itemsize
    physical = _setting(folder, "PHYSICAL_BLOCK_SIZE")
    block_bytes = -(-line_bytes // physical) * physical
    per_block = block_bytes // line_bytes
    per_file = per_block * _setting(folder, "NUM_LOGICAL_BLOCKS_PER_CHUNK")
    for name in (folder / "LIST").read_text().split():
        number = name.removeprefix("index-")
        rows = np.memmap(folder / name, "<i8", "r")
        keys = np.memmap(shard / f"keys/key-{number}", f"<i{_setting(folder, 'KEY_SIZE')}", "r")
        values = np.memmap(shard / f"values/value-{number}", np.uint8, "r")
        blocks = values.reshape(-1, block_bytes)[:, : per_block * line_bytes]
        blocks = blocks.reshape(-1, per_block, line_bytes)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE] % per_file
            lines = np.asarray(blocks[some // per_block, some % per_block])
            yield np.asarray(keys[some], np.int64), lines.view(dtype)
