"""Hashes of keys. Snapshots and seeded runs depend on them, so they may never change."""

import numpy as np

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def mixed(numbers: np.ndarray) -> np.ndarray:
    """SplitMix64's finalizer of 64-bit integers: a bijection whose results look independent."""
    bits: np.ndarray = numbers.view(np.uint64)
    bits = bits ^ (bits >> 30)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> 27
    bits *= np.uint64(0x94D049BB133111EB)
    bits ^= bits >> 31
    return bits


def owners(keys: np.ndarray, count: int) -> np.ndarray:
    """The shard that holds each key. The offset parts this from the hash inside a shard."""
    return (mixed(keys.view(np.uint64) + GOLDEN) % np.uint64(count)).view(np.int64)
