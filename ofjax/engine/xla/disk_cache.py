"""Compiled programs kept between runs, each under a key that is known before it is traced.

An entry is `_HEADER`, a CRC-32 and a pickle of JAX's serialized executable. It is machine code, so
the folder needs the trust that the installed packages have. A cache that cannot be read or written
costs time, never a result.

Each rank of a job has entries of its own, and never waits for another to find or make one.
"""

import contextlib
import functools
import hashlib
import importlib.util
import os
import pickle
import platform
import tempfile
import threading
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.errors import JaxRuntimeError
from jax.experimental import serialize_executable

from ofjax.engine.cluster import world
from ofjax.engine.xla import thread_pool

MAX_BYTES = 2**30
_HEADER = b"ofjax program 1\n"
_from_jax = threading.local()
_SWITCH = "jax_enable_compilation_cache"
# Joining a job, which comes after this import, turns JAX's own cache off with the same switch.
_WAS_ON_BEFORE_JOINING = jax.config.values[_SWITCH]


def directory() -> Path | None:
    """Where programs go: inside JAX's cache if the user has a local one. None if that is off."""
    if not (_WAS_ON_BEFORE_JOINING if world.WORLD_SIZE > 1 else jax.config.values[_SWITCH]):
        return None
    root = jax.config.values["jax_compilation_cache_dir"]
    if not root or "://" in str(root):
        root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(root, "ofjax", _machine())


@functools.cache
def _machine() -> str:
    # CPU programs are machine code, and a home directory may be shared by unlike machines.
    features = zlib.crc32(repr(np.show_config("dicts")["SIMD Extensions"]).encode())
    return f"jax-{jax.__version__}-{platform.machine()}-{features:08x}"


@functools.cache
def _source() -> str:
    """A hash of the code that programs come from, as a key names an op and not its body."""
    found = hashlib.blake2b()
    for package in ("ofjax.core", "ofjax.engine", "ofjax_ops"):
        spec = importlib.util.find_spec(package)
        assert spec is not None and spec.origin is not None
        for path in sorted(Path(spec.origin).parent.rglob("*.py")):
            found.update(path.read_bytes())
    return found.hexdigest()


def path_for(content: object, devices: list[Any]) -> Path | None:
    """The file for a program, given something whose `repr` tells it from all others."""
    if (folder := directory()) is None:
        return None
    _prune_once(folder.parent)
    setting = (
        _source(),
        [(device.id, device.device_kind, device.client.platform_version) for device in devices],
        jax.process_index(),
        thread_pool.size(),
        os.environ.get("XLA_FLAGS"),
        jax.default_matmul_precision.value,
    )
    name = hashlib.blake2b(repr((content, setting)).encode(), digest_size=20).hexdigest()
    return folder / f"{name}-cache"


def read(path: Path) -> bytes | None:
    """An entry's payload, if it is there and whole."""
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    payload = entry[len(_HEADER) + 4 :]
    if not entry.startswith(_HEADER + zlib.crc32(payload).to_bytes(4)):
        return None
    with contextlib.suppress(OSError):
        path.touch()
    return payload


def loaded(payload: bytes, devices: list[Any]) -> Any:
    """The executable in a payload."""
    code, in_tree, out_tree = pickle.loads(payload)
    if b"lapack_" in code or b"hybrid_" in code:
        _link_lapack(devices[0].platform)
    return serialize_executable.deserialize_and_load(
        code, in_tree, out_tree, devices[0].client, devices
    )


@functools.cache
def _link_lapack(platform: str) -> None:
    """JAX finds LAPACK's routines only as it lowers a call. A loaded program would jump to 0."""
    call = jax.jit(jax.lax.linalg.eig).trace(jax.ShapeDtypeStruct((2, 2), np.float32))
    call.lower(lowering_platforms=("cuda" if platform == "gpu" else platform,))


def compiled(lowered: Any, options: dict[str, Any], path: Path | None) -> Any:
    """Compile a program, and store it unless JAX found it in a cache of the user's.

    An executable that was loaded is serialized without its code, and would fail at its launch.

    A collective has hung between a rank that had loaded its program and one that had compiled it.
    So a program for several ranks is always loaded, even where the cache is off or has just missed.
    """
    _listen_once()
    _from_jax.is_hit = False
    executable = lowered.compile(options)
    shared = _shared_devices(executable) if world.WORLD_SIZE > 1 else []
    if _from_jax.is_hit or not (path or shared) or not (payload := _serialized(executable)):
        return executable
    if path:
        _write(path, payload)
    return loaded(payload, shared) if shared else executable


def _shared_devices(executable: Any) -> list[Any]:
    """The devices of a program that several ranks run, or else none."""
    first = jax.tree.leaves(executable.output_shardings)[0]
    return [] if first.is_fully_addressable else list(first.mesh.devices.flat)


@functools.cache
def _listen_once() -> None:
    def note(event: str, **_: Any) -> None:
        if event == "/jax/compilation_cache/cache_hits":
            _from_jax.is_hit = True

    jax.monitoring.register_event_listener(note)


def _serialized(executable: Any) -> bytes | None:
    """None, on all ranks alike, for one that calls back into Python or holds a local function.

    cuDNN's attention holds one, in a program for several devices.
    """
    try:
        return pickle.dumps(serialize_executable.serialize(executable))
    except (ValueError, NotImplementedError, AttributeError, pickle.PicklingError, JaxRuntimeError):
        return None


def _write(path: Path, payload: bytes) -> None:
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, "draft")
            draft.write_bytes(_HEADER + zlib.crc32(payload).to_bytes(4) + payload)
            draft.replace(path)


@functools.cache
def _prune_once(root: Path) -> None:
    prune(root, MAX_BYTES)


def prune(root: Path, max_bytes: int) -> None:
    """Delete the least recently used programs, of any JAX version, until the rest fit."""
    entries = []
    # Another process may be pruning too, and a read-only cache is still of use.
    for entry in root.glob("jax-*/*-cache"):
        with contextlib.suppress(OSError):
            status = entry.stat()
            entries.append((max(status.st_atime, status.st_mtime), status.st_size, str(entry)))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > max_bytes:
            with contextlib.suppress(OSError):
                os.unlink(path)
                os.unlink(path.removesuffix("cache") + "atime")  # JAX's, from an older release.
