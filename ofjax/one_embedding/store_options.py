"""OneFlow's three kinds of store, as settings of the one that there is."""

import os
from collections.abc import Sequence
from typing import Any

from ofjax.one_embedding.cache import BYTES_PER_KEY
from ofjax.one_embedding.initializers import Options

Paths = str | os.PathLike | Sequence[str | os.PathLike]


def make_device_mem_store_options(
    persistent_path: Paths,
    capacity: int,
    size_factor: int = 1,
    storage_dim: int = -1,
    physical_block_size: int = 4096,
) -> Options:
    """A store with room in memory for `capacity` keys, over all ranks.

    Args:
        persistent_path: The folder for snapshots and for rows that do not fit, or one per rank.
        size_factor: The length of a key's line, in rows: one for the row itself, and one for each
            part of its optimizer's state. So 1 for SGD, 2 with momentum or Adagrad, 3 for Adam.
        storage_dim: That length in elements, instead.
    """
    caches = [_full(capacity, "device")]
    return _options(caches, persistent_path, size_factor, storage_dim, physical_block_size)


def make_cached_host_mem_store_options(
    cache_budget_mb: float,
    persistent_path: Paths,
    capacity: int,
    size_factor: int = 1,
    storage_dim: int = -1,
    physical_block_size: int = 4096,
) -> Options:
    """The same as `make_device_mem_store_options`, as all rows are in the host's memory anyway."""
    caches = [_lru(cache_budget_mb, "device"), _full(capacity, "host")]
    return _options(caches, persistent_path, size_factor, storage_dim, physical_block_size)


def make_cached_ssd_store_options(
    cache_budget_mb: float,
    persistent_path: Paths,
    capacity: int | None = None,
    size_factor: int = 1,
    storage_dim: int = -1,
    physical_block_size: int = 4096,
    host_cache_budget_mb: float = 0,
) -> Options:
    """A store on the disk. Each rank keeps recent rows in the sum of the two budgets, in MiB."""
    if capacity is not None:
        _require_positive("capacity", capacity)
    caches = [_lru(host_cache_budget_mb, "host")] if host_cache_budget_mb else []
    if cache_budget_mb or not caches:
        caches.insert(0, _lru(cache_budget_mb, "device"))
    return _options(caches, persistent_path, size_factor, storage_dim, physical_block_size)


def _require_positive(name: str, number: float) -> None:
    if not number > 0:
        raise ValueError(f"{name} must be positive, but got {number!r}")


def _full(capacity: int, kind: str) -> Options:
    _require_positive("capacity", capacity)
    return {"policy": "full", "capacity": int(capacity), "value_memory_kind": kind}


def _lru(budget: float, kind: str) -> Options:
    _require_positive("a cache's budget", budget)
    return {"policy": "lru", "cache_memory_budget_mb": budget, "value_memory_kind": kind}


def _options(
    caches: list[Options], path: Paths, size_factor: int, storage_dim: int, block_size: int
) -> Options:
    table = {"path": path, "physical_block_size": block_size}
    sizes = {"size_factor": size_factor, "storage_dim": storage_dim}
    return {"kv_store": {"caches": caches, "persistent_table": table}, **sizes}


def line_width(options: Options, embedding_dim: int) -> int:
    """How many elements are kept for a key."""
    width = options.get("storage_dim", -1)
    width = options.get("size_factor", 1) * embedding_dim if width == -1 else width
    if width < embedding_dim or width != int(width):
        raise ValueError(f"a line of {width} elements cannot hold a row of {embedding_dim}")
    return int(width)


def cache_capacity(options: Options, line_bytes: int, ranks: int) -> int:
    """How many lines a rank may keep in memory."""
    caches: Any = options["kv_store"].get("caches", [])
    whole, cached = 0, 0
    for cache in [caches] if isinstance(caches, dict) else caches:
        lines = -(-cache.get("capacity", 0) // ranks)
        budget = int(cache.get("cache_memory_budget_mb", 0) * 2**20)
        lines = lines or budget // (line_bytes + BYTES_PER_KEY)
        if cache.get("policy") == "full":
            whole = lines + lines // 16  # The hash spreads keys a little unevenly over ranks.
        else:
            cached += lines
    return max(whole or cached, 1)
