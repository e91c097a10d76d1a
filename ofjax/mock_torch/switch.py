"""Turning the mock on and off."""

import importlib
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ofjax.core import dialect
from ofjax.mock_torch.importer import Importer, Modules, take_out
from ofjax.mock_torch.modules import ModuleWrapper
from ofjax.mock_torch.settings import SEARCH_PATH, Settings, is_set

_VETO = "ONEFLOW_DISABLE_MOCK_TORCH"


class _State:
    """Which side is in `sys.modules`, and what the other had there.

    Attributes:
        settings: None while the mock is off.
        hidden: The other side's modules.
        variables: For each module that has switched, the modules that its variables last lost.
        outer: The environment variables from before the mock was enabled.
    """

    def __init__(self) -> None:
        self.settings: Settings | None = None
        self.importer: Importer | None = None
        self.hidden: Modules = {}
        self.variables: dict[str, Modules] = {}
        self.outer: dict[str, str | None] = {}

    def switch(
        self, settings: Settings | None, namespace: dict[str, Any], packages: Sequence[str] = ()
    ) -> None:
        """Change sides or settings, and rebind the modules in the caller's `namespace`."""
        if settings == self.settings:
            return
        if self.settings is not None:
            self._leave(self.settings, namespace)
        if settings is not None:
            self._enter(settings, namespace, packages)
        self.settings = settings
        dialect.note_mock(settings is not None)

    def _swap(self, packages: Sequence[str], namespace: dict[str, Any]) -> None:
        returning, self.hidden = self.hidden, take_out(packages)
        self.hidden |= {name: sys.modules[name] for name in returning if name in sys.modules}
        sys.modules.update(returning)
        # As in OneFlow, a variable that has been imported on both sides follows the switch.
        leaving = set(map(id, self.hidden.values()))
        held = {name: value for name, value in namespace.items() if id(value) in leaving}
        if held:
            earlier = self.variables.get(namespace["__name__"], {})
            self.variables[namespace["__name__"]] = earlier | held
            arriving = set(map(id, returning.values()))
            namespace.update({n: earlier[n] for n in held if id(earlier.get(n)) in arriving})

    def _enter(
        self, settings: Settings, namespace: dict[str, Any], packages: Sequence[str]
    ) -> None:
        importlib.import_module("ofjax.mock_torch.dialect")
        self._swap(["torch", *settings.aliases, *packages], namespace)
        ModuleWrapper.settings, self.importer = settings, Importer(settings)
        sys.meta_path.insert(0, self.importer)
        # A process that `multiprocessing` spawns gets this path, and these variables.
        sys.path.insert(0, SEARCH_PATH)
        self.outer = {name: os.environ.get(name) for name in settings.variables()}
        os.environ.update(settings.variables())

    def _leave(self, settings: Settings, namespace: dict[str, Any]) -> None:
        self._swap(["torch", *settings.aliases], namespace)
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self.importer]
        sys.path[:] = [folder for folder in sys.path if folder != SEARCH_PATH]
        for name, value in self.outer.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


_state = _State()


def _settings() -> Settings | None:
    """Those in force. A process that has inherited the mock enables it when it first matters."""
    if _state.settings is None and SEARCH_PATH in sys.path:
        sys.path[:] = [folder for folder in sys.path if folder != SEARCH_PATH]
        if not is_set(_VETO):
            _state.switch(Settings.inherited(), {})
    return _state.settings


def is_enabled() -> bool:
    """Whether `import torch` gives the mock."""
    return _settings() is not None


class _Switch:
    """Takes effect when it is made. As a `with` block, it is undone at the end."""

    def __init__(self, settings: Settings | None, packages: Sequence[str] = ()) -> None:
        self._outer, self._namespace = _settings(), sys._getframe(2).f_globals
        _state.switch(settings, self._namespace, packages)

    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        _state.switch(self._outer, self._namespace)


class enable(_Switch):
    """Have `import torch` give ofjax, from now on or inside a `with` block.

    With `lazy`, an absent name gives a `DummyModule`, and `verbose` prints each. `extra_dict` names
    other packages and those that stand in for them, as in `{"torchvision": "flowvision"}`.
    Packages that have imported PyTorch are imported anew, and so are `main_pkg` and
    `required_dependencies`. With `ONEFLOW_DISABLE_MOCK_TORCH=1`, this does nothing.

    >>> with flow.mock_torch.enable():
    ...     import torch as mocked
    >>> mocked.floor_divide(mocked.tensor([-3]), 2).tolist(), mocked.Tensor is flow.Tensor
    ([-2], True)
    """

    def __init__(
        self,
        lazy: bool | None = None,
        verbose: bool | None = None,
        extra_dict: Mapping[str, str] | None = None,
        *,
        main_pkg: str | None = None,
        mock_version: bool | None = None,
        required_dependencies: Sequence[str] = (),
    ) -> None:
        if not isinstance(extra_dict, Mapping | None) or "torch" in (extra_dict or ()):
            raise ValueError(f"extra_dict maps packages other than torch, but is {extra_dict!r}")
        inherited = Settings.inherited()
        settings = Settings(
            inherited.lazy if lazy is None else lazy,
            inherited.verbose if verbose is None else verbose,
            inherited.aliases | dict(extra_dict or {}),
        )
        packages = [*filter(None, [main_pkg]), *required_dependencies]
        super().__init__(_settings() if is_set(_VETO) else settings, packages)


class disable(_Switch):
    """Have `import torch` give PyTorch again, from now on or inside a `with` block."""

    def __init__(self) -> None:
        super().__init__(None)
