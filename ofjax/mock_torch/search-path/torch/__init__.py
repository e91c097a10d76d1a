"""Enables the mock in a process that finds this folder first. The mock's `torch` replaces it."""

import importlib
import sys

del sys.modules[__name__]
importlib.import_module("ofjax.mock_torch").is_enabled()  # Asking is what enables it.
importlib.import_module(__name__)
