"""One package under the mock, in a program that otherwise keeps PyTorch."""

import importlib
import importlib.util
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from types import ModuleType
from typing import Any

from ofjax.mock_torch.switch import enable


class DynamicMockModule(ModuleType):
    """A module whose attributes are fetched with the mock on, so that lazy imports get it too."""

    def __init__(
        self,
        pkg_name: str,
        obj_entity: ModuleType,
        main_pkg_enable: Callable[[], AbstractContextManager],
    ) -> None:
        super().__init__(obj_entity.__name__)
        self._package, self._module, self._enable = pkg_name, obj_entity, main_pkg_enable
        self._replaced: dict[str, Any] = {}

    @classmethod
    def from_package(
        cls,
        main_pkg: str,
        *,
        lazy: bool = True,
        verbose: bool = False,
        extra_dict: Mapping[str, str] | None = None,
        required_dependencies: Sequence[str] = (),
    ) -> "DynamicMockModule":
        """Import a package under the mock. The options are those of `enable`."""
        mocked = partial(
            enable,
            lazy,
            verbose,
            extra_dict,
            main_pkg=main_pkg,
            required_dependencies=required_dependencies,
        )
        with mocked():
            return cls(main_pkg, importlib.import_module(main_pkg), mocked)

    def hijack(self, module_name: str, obj: Any) -> None:
        """Give `obj` for the attribute with this dotted name."""
        self._replaced[module_name] = obj

    def __getattr__(self, name: str) -> Any:
        if (path := f"{self.__name__}.{name}") in self._replaced:
            return self._replaced[path]
        with self._enable():
            is_package = hasattr(self._module, "__path__")
            if not hasattr(self._module, name) and is_package and importlib.util.find_spec(path):
                importlib.import_module(path)
            found = getattr(self._module, name)
        if not isinstance(found, ModuleType):
            return found
        inner = DynamicMockModule(self._package, found, self._enable)
        inner._replaced = self._replaced
        return inner
