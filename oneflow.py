"""The alias: `import oneflow[.anything]` gives the very same modules as `ofjax[.anything]`.

This is one module and not a package, so it overwrites no file of a real OneFlow, and a real
OneFlow in the same environment wins.
"""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import Any

import ofjax


def _real_name(alias: str) -> str:
    return "ofjax" + alias.removeprefix("oneflow")


class _AliasImporter(MetaPathFinder, Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        real = fullname.startswith("oneflow.") and importlib.util.find_spec(_real_name(fullname))
        if not real:
            return None
        is_package = real.submodule_search_locations is not None  # For `python -m` on one.
        return ModuleSpec(fullname, self, origin=real.origin, is_package=is_package)

    def get_code(self, fullname: str) -> CodeType | None:
        """What `python -m` runs."""
        real: Any = importlib.util.find_spec(_real_name(fullname))
        return real.loader.get_code(real.name)

    def exec_module(self, module: ModuleType) -> None:
        # The import system returns whatever stands in sys.modules once this has run.
        sys.modules[module.__name__] = importlib.import_module(_real_name(module.__name__))


# First in line, or the path finder would load a second copy from ofjax's folders.
sys.meta_path.insert(0, _AliasImporter())
sys.modules[__name__] = ofjax
