"""The mock's options, and the environment variables that take them to other processes."""

import json
import os
from pathlib import Path
from typing import NamedTuple

SEARCH_PATH = str(Path(__file__).with_name("search-path"))
"""A folder with a `torch` that enables the mock, and the metadata that libraries ask for."""

LAZY, VERBOSE = "ONEFLOW_MOCK_TORCH_LAZY", "ONEFLOW_MOCK_TORCH_VERBOSE"
ALIASES = "OFJAX_MOCK_TORCH_ALIASES"


def is_set(variable: str) -> bool:
    """Whether an environment variable says yes."""
    return os.environ.get(variable, "").lower() in ("1", "true", "yes", "on", "y")


class Settings(NamedTuple):
    """`aliases` maps further packages to those that stand in for them."""

    lazy: bool
    verbose: bool
    aliases: dict[str, str]

    @staticmethod
    def inherited() -> "Settings":
        """Those that the environment gives."""
        return Settings(is_set(LAZY), is_set(VERBOSE), json.loads(os.environ.get(ALIASES, "{}")))

    def variables(self) -> dict[str, str]:
        """The environment from which another process inherits these."""
        return {LAZY: str(self.lazy), VERBOSE: str(self.verbose), ALIASES: json.dumps(self.aliases)}


def python_path(is_mocked: bool) -> str:
    """PYTHONPATH, for a process that is to start with the mock, or without it."""
    folders = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    others = [folder for folder in folders if folder not in ("", SEARCH_PATH)]
    return os.pathsep.join([SEARCH_PATH] * is_mocked + others)
