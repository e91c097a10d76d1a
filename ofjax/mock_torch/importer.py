"""Answers `import torch`, and keeps each side's modules out of the other's `sys.modules`."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Collection, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType

from ofjax.mock_torch.dummies import dummy_for
from ofjax.mock_torch.modules import module_named
from ofjax.mock_torch.settings import Settings

Modules = dict[str, ModuleType]

# ofjax runs on these, and some import PyTorch when they are given one of its tensors.
_NEVER_SWAPPED = {"__main__", "__mp_main__", "jax", "numpy", "ofjax", "oneflow", "scipy"}


def _package_of(name: str) -> str:
    return name.partition(".")[0]


class Importer(MetaPathFinder, Loader):
    """Finds `torch`, and the packages that the settings have aliases for."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def _module(self, name: str) -> ModuleType | None:
        package = _package_of(name)
        if package != "torch":
            real = self._settings.aliases[package] + name.removeprefix(package)
            return importlib.import_module(real) if importlib.util.find_spec(real) else None
        if (module := module_named(name)) is None and self._settings.lazy:
            return dummy_for(name, self._settings.verbose)
        return module

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if _package_of(fullname) not in ("torch", *self._settings.aliases):
            return None
        if (module := self._module(fullname)) is None:
            return None
        origin = getattr(module, "__file__", None)
        return ModuleSpec(fullname, self, origin=origin, loader_state=module, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        # The import system returns whatever stands in sys.modules once this has run.
        assert module.__spec__ is not None
        sys.modules[module.__name__] = module.__spec__.loader_state


def take_out(packages: Collection[str]) -> Modules:
    """Remove these packages from `sys.modules`, with every package that has imported one of them.

    A package that is running stays. So does compiled code, which cannot be loaded twice.
    """
    loaded = {n: m for n, m in list(sys.modules.items()) if issubclass(type(m), ModuleType)}
    held = {id(module) for name, module in loaded.items() if _package_of(name) in packages}
    # A package that stood in for one of them stays under its own name, and so do its users.
    held -= {id(module) for name, module in loaded.items() if _package_of(name) not in packages}
    users = {
        _package_of(name)
        for name, module in loaded.items()
        # Reading a lazy module's attributes in the usual way would load it.
        if id(module) not in held and not held.isdisjoint(map(id, [*_namespace(module).values()]))
    }
    frames = traceback.walk_stack(sys._getframe())
    running = {_package_of(frame.f_globals.get("__name__", "")) for frame, _ in frames}
    leaving = {*packages, *(users - running - _NEVER_SWAPPED)}
    return {
        name: sys.modules.pop(name)
        for name, module in loaded.items()
        if _package_of(name) in packages
        or (_package_of(name) in leaving and not _is_compiled(module))
    }


def _namespace(module: ModuleType) -> dict:
    return object.__getattribute__(module, "__dict__")


def _is_compiled(module: ModuleType) -> bool:
    return isinstance(_namespace(module).get("__loader__"), ExtensionFileLoader)
