"""The release of PyTorch that the mock follows. It has none of PyTorch's builds for a GPU."""

from typing import Any


def _numbers(version: Any) -> tuple[int, ...]:
    parts = version if isinstance(version, tuple) else str(version).partition("+")[0].split(".")
    return (*[int(part) for part in parts if str(part).isdigit()], 0, 0)[:3]


class TorchVersion(str):
    """A string that is ordered as a version, so that "2.13" comes after "2.6"."""

    def __lt__(self, other: Any) -> bool:
        return _numbers(self) < _numbers(other)

    def __gt__(self, other: Any) -> bool:
        return _numbers(self) > _numbers(other)

    def __le__(self, other: Any) -> bool:
        return not self > other

    def __ge__(self, other: Any) -> bool:
        return not self < other

    def __reduce__(self) -> tuple:
        return str, (str(self),)


__version__ = TorchVersion("2.13.0")  # The metadata in `search-path` must say the same.
cuda = hip = xpu = None
debug = False
