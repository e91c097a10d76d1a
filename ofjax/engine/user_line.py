"""Where in the user's code ofjax was called."""

import sys
from types import FrameType


def users_line() -> str:
    """The file and line of the innermost frame that is not ofjax's."""
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("ofjax."):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
