"""One table for each family of ops: every module here has a list `CASES`."""

import importlib
import pkgutil


def cases(*tables):
    """The rows of the named tables, or of all."""
    tables = tables or [module.name for module in pkgutil.iter_modules(__path__)]
    return [case for name in tables for case in importlib.import_module(f"op_tables.{name}").CASES]
