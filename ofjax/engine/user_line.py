"""Where in the user's code ofjax was called."""

import contextlib
import os
import sys
from pathlib import Path
from types import FrameType

_OURS = (f"{Path(__file__).parents[1]}{os.sep}", contextlib.__file__)


def _boundary() -> tuple[FrameType, list[str]]:
    """The innermost frame that is not ofjax's, and the functions of ours that it is in."""
    frame, names = sys._getframe(), []
    while frame.f_back and frame.f_code.co_filename.startswith(_OURS):
        names.append(frame.f_code.co_name)
        frame = frame.f_back
    return frame, names


def users_line() -> str:
    """That frame's file and line."""
    frame, _ = _boundary()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def called_function() -> str:
    """What the user called there, past any decorator."""
    return next(name for name in reversed(_boundary()[1]) if name not in ("call", "method"))
