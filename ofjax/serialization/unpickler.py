"""An unpickler that runs no code from the file, unless it is trusted.

This is the pure-Python unpickler, as the other lets a file set any state on any object.
"""

import argparse
import collections
import io
import pickle
from collections.abc import Callable
from typing import IO, Any, ClassVar

import numpy as np


class Pending:
    """Stands for an object until its state arrives, from which `finish` makes the real one."""

    def __init__(self, finish: Callable[[Any], Any]) -> None:
        self.finish = finish


def made_from_state(finish: Callable[..., Any]) -> type:
    """A class for a pickle to name. `finish` gets the state, then the constructor's arguments."""

    class Maker:
        def __new__(cls, *arguments: Any) -> Any:
            return Pending(lambda state: finish(state, *arguments))

    return Maker


def _numpy_dtype(state: tuple, code: str, *_: Any) -> np.dtype:
    dtype = np.dtype(code)
    if dtype.kind not in "biufcSU":
        raise Untrusted(f"a NumPy array of {dtype}")
    return dtype.newbyteorder(state[1])


def _numpy_array_without_state(*_: Any) -> np.ndarray:
    return np.empty(0, np.int8)


_NUMPY_SCALAR = np.int8().__reduce__()[0]
_PLAIN_TYPES = (bool, complex, dict, float, frozenset, int, list, range, set, slice, str, tuple)
_CONTAINERS = (
    collections.Counter,
    collections.OrderedDict,
    collections.defaultdict,
    collections.deque,
)
_ALLOWED: dict[str, Any] = {
    **{f"{kind.__module__}.{kind.__name__}": kind for kind in (*_PLAIN_TYPES, *_CONTAINERS)},
    "argparse.Namespace": argparse.Namespace,
    "_codecs.encode": lambda text, _: text.encode("latin1"),  # How protocol 2 spells bytes.
    "builtins.bytes": lambda: b"",
    "builtins.bytearray": lambda data=b"": bytearray(memoryview(data)),
    "numpy.dtype": made_from_state(_numpy_dtype),
    "numpy.ndarray": None,
    "numpy.core.multiarray._reconstruct": _numpy_array_without_state,
    "numpy.core.multiarray.scalar": _NUMPY_SCALAR,
}
_STANDARD: dict[int, Callable] = pickle._Unpickler.dispatch
_TAKE_A_STATE = (np.ndarray, argparse.Namespace, collections.OrderedDict)


class Untrusted(pickle.UnpicklingError):
    """The file needs something that only a trusted one may use."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"it holds {what}, and loading that could run code. "
            "If you trust the file, pass weights_only=False"
        )


class _Bounded:
    """A stream that refuses to read past its end, so that a damaged size allocates nothing."""

    def __init__(self, file: IO[bytes]) -> None:
        start = file.tell()
        self._file, self._end, self.readline = file, file.seek(0, io.SEEK_END), file.readline
        file.seek(start)

    def read(self, size: int) -> bytes:
        if size > (left := self._end - self._file.tell()):
            raise ValueError(f"it is cut short: {size} more bytes are needed, and {left} are left")
        return self._file.read(size)


class Unpickler(pickle._Unpickler):
    """A subclass adds the names that its format defines, in `find_class`."""

    dispatch: ClassVar[dict[int, Callable]] = _STANDARD.copy()
    stack: list[Any]
    memo: dict[int, Any]

    def __init__(self, file: IO[bytes], trusted: bool) -> None:
        super().__init__(_Bounded(file))
        self._trusted = trusted

    def find_class(self, module: str, name: str) -> Any:
        if self._trusted:
            return super().find_class(module, name)
        dotted = f"{module}.{name}".replace("._core.", ".core.").replace("__builtin__", "builtins")
        if dotted not in _ALLOWED:
            raise Untrusted(f"{module}.{name}")
        return _ALLOWED[dotted]

    def _load_build(self) -> None:
        target = self.stack[-2]
        if isinstance(target, Pending):
            state = self.stack.pop()
            self.stack[-1] = made = target.finish(state)
            # Only the state's own parts were memoized after it.
            key = next((key for key in reversed(self.memo) if self.memo[key] is target), None)
            if key is not None:
                self.memo[key] = made
        elif self._trusted or type(target) in _TAKE_A_STATE:
            _STANDARD[pickle.BUILD[0]](self)
        else:
            raise Untrusted(f"a state for {target!r:.60}")

    def _load_bytearray(self) -> None:
        _STANDARD[pickle.BINBYTES8[0]](self)
        self.stack[-1] = bytearray(self.stack[-1])

    dispatch[pickle.BUILD[0]] = _load_build
    dispatch[pickle.BYTEARRAY8[0]] = _load_bytearray
