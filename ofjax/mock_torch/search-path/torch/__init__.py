"""Enables the mock in a process that finds this folder first. The mock's `torch` replaces it."""

import importlib
import sys

from oneflow.mock_torch import enable, is_enabled, settings

del sys.modules[__name__]
enable()
if not is_enabled():  # The environment forbids it, so PyTorch is next.
    sys.path[:] = [folder for folder in sys.path if folder != settings.SEARCH_PATH]
importlib.import_module(__name__)
