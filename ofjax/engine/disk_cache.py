"""Compiled programs kept between runs, in JAX's persistent cache."""

import contextlib
import os
import platform
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

MAX_BYTES = 2**30


def _configure() -> Path | None:
    """Point JAX at our directory and return it, unless the user has configured a cache."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return None
    # CPU programs are machine code, and a home directory may be shared by unlike machines.
    features = zlib.crc32(repr(np.show_config("dicts")["SIMD Extensions"]).encode())
    root = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    directory = root / "ofjax" / f"jax-{jax.__version__}-{platform.machine()}-{features:08x}"
    jax.config.update("jax_compilation_cache_dir", str(directory))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_compilation_cache_max_size", MAX_BYTES)
    return directory


DIRECTORY = _configure()


@contextlib.contextmanager
def repairing(program_name: str) -> Iterator[None]:
    """Compile inside this to have a damaged entry deleted: JAX only warns, on every run."""
    if DIRECTORY is None:
        yield
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    for warning in caught:
        if "persistent compilation cache" not in str(warning.message):
            warnings.warn_explicit(
                warning.message, warning.category, warning.filename, warning.lineno
            )
            continue
        # A cache that cannot be read or written costs time, never a result.
        with contextlib.suppress(OSError):
            for entry in DIRECTORY.glob(f"jit_{program_name}-*"):
                entry.unlink()
