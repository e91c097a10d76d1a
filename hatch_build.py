"""Puts `oneflow-stubs` in the wheel, as editors and type checkers cannot follow the alias."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def _stub_of(source: Path, module: str) -> str:
    # A star leaves out names with an underscore, such as `_C`.
    hidden = source.parent.glob("_[!_]*") if source.stem == "__init__" else ()
    lines = [f"from {module} import {each.stem} as {each.stem}\n" for each in sorted(hidden)]
    lines += ["__version__: str\n"] * (module == "ofjax")
    return f"from {module} import *\n" + "".join(lines)


class StubsHook(BuildHookInterface):
    """For each module of ofjax, a stub that exports its names again."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = TemporaryDirectory()
        package = Path(self.root, "ofjax")
        for source in package.rglob("*.py"):
            if "search-path" in source.parts:  # No module of ofjax.
                continue
            path = source.relative_to(package).with_suffix("")
            module = ".".join(["ofjax", *path.parts]).removesuffix(".__init__")
            stub = Path(self._folder.name, path).with_suffix(".pyi")
            stub.parent.mkdir(parents=True, exist_ok=True)
            stub.write_text(_stub_of(source, module))
        build_data["force_include"][self._folder.name] = "oneflow-stubs"
