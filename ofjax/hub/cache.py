"""Where downloads are kept, and how they get there whole."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

_chosen: str | None = None


def get_dir() -> str:
    """The cache's folder: the one from `set_dir`, or else `$ONEFLOW_HOME/hub`.

    `ONEFLOW_HOME` defaults to `${XDG_CACHE_HOME:-~/.cache}/oneflow`.
    """
    if _chosen is not None:
        return _chosen
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    home = os.environ.get("ONEFLOW_HOME") or Path(caches, "oneflow")
    return os.path.expanduser(Path(home, "hub"))


def set_dir(d: str | os.PathLike) -> None:
    """Keep this process's downloads in another folder."""
    global _chosen
    _chosen = os.path.expanduser(d)


@contextlib.contextmanager
def staging(destination: Path) -> Iterator[Path]:
    """A temporary folder, from which one rename reaches `destination`. No call looks in it."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", ".", destination.parent) as folder:
        yield Path(folder)
