"""Holds back Ctrl-C while a queue runs, or an update is written."""

import _signal  # `signal` without its conversions to enums, which cost ten times the call.
import signal
import threading
from collections.abc import Callable
from types import FrameType, MethodType


class HeldSignals:
    """Inside this, Python's handlers for SIGINT and SIGTERM wait. A second signal does not.

    A handler would otherwise run just as a launch returns: its inputs donated, and its results
    not yet stored. Or it would run when only some parameters have been replaced.
    """

    def __enter__(self) -> None:
        self._handlers: dict[int, Callable] = {}
        self._held: int | None = None
        for number in (_signal.SIGINT, _signal.SIGTERM):
            handler = _signal.getsignal(number)
            is_held = type(handler) is MethodType and type(handler.__self__) is HeldSignals
            if callable(handler) and not is_held:
                if threading.get_ident() != threading.main_thread().ident:
                    return
                self._handlers[number] = handler
                _signal.signal(number, self._hold)

    def _hold(self, number: int, frame: FrameType | None) -> None:
        earlier, self._held = self._held, number
        if earlier is not None:
            self._held = None
            self._handlers[number](number, frame)

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._handlers.items():
            _signal.signal(number, handler)
        if self._held is not None:
            signal.raise_signal(self._held)
