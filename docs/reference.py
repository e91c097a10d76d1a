"""A MkDocs hook that adds the API reference, with a page of docstrings for each namespace.

It reads the live objects, as many get their signatures and docstrings from a wrapper.
"""

import inspect
import pkgutil
import re
import textwrap
from collections.abc import Iterator
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

# fmt: off
NAMESPACES = [
    "", ".Tensor", ".nn", ".nn.functional", ".nn.image", ".nn.init", ".nn.utils", ".nn.utils.rnn",
    ".nn.utils.prune", ".nn.graph", ".nn.parallel", ".optim", ".optim.lr_scheduler",
    ".optim.swa_utils", ".autograd", ".autograd.functional", ".amp", ".utils.data",
    ".utils.checkpoint", ".utils.global_view", ".linalg", ".fft", ".special", ".distributions",
    ".cuda", ".comm", ".env", ".sbp", ".hub", ".interop", ".engine", ".profiler", ".testing",
    ".serialization", ".one_embedding", ".fx",
]
# fmt: on


def _prose(item: Any) -> str:
    """The docstring, with its examples fenced and its sections as lists."""

    def as_list(section: re.Match) -> str:
        entries = re.sub(r"(?m)^(\S.*?):", r"- `\1`:", textwrap.dedent(section[2]))
        return f"**{section[1]}**\n\n{entries}"

    text = re.sub(r"(?m)^([A-Z]\w+):\n((?: +.*\n?)+)", as_list, inspect.getdoc(item) or "")
    return re.sub(r"(?ms)^(>>> .*?)(?=\n\n|\Z)", r"```pycon\n\1\n```", text)


def _call(name: str, item: Any) -> str:
    """How to call it, without the annotations."""
    if isinstance(item, property) or (inspect.isclass(item) and issubclass(item, Exception)):
        return ""
    parameters = inspect.signature(item).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    call = re.sub(r"<(?:function|class) '?([\w.]+).*?>", r"\1", f"{name}{inspect.Signature(plain)}")
    return f"```python\n{textwrap.fill(call, 80, subsequent_indent='    ')}\n```"


def _members(owner: Any) -> Iterator[tuple[str, Any]]:
    """A class's own public members, or a module's, but not what that only imports for its use."""
    source = inspect.getsource(owner) if inspect.ismodule(owner) else ""
    for name in sorted(getattr(owner, "__all__", vars(owner)), key=str.lower):
        item = getattr(owner, name, None)
        is_code = inspect.isroutine(item) or isinstance(item, type | property)
        is_public = is_code and not name.startswith("_")
        is_exported = hasattr(owner, "__all__") or inspect.isclass(owner)
        if is_public and (is_exported or re.search(rf"(?m)(^def |^class | as |^){name}\b", source)):
            yield name, item


def _page(namespace: str) -> str:
    owner = pkgutil.resolve_name(f"oneflow{namespace}")
    parts = [f"# oneflow{namespace}", _prose(owner)]
    for name, item in _members(owner):
        parts += f"## `{name}`", _call(name, item), _prose(item)
        if inspect.isclass(item) and name != "Tensor":
            for method, member in _members(item):
                if member.__doc__:
                    parts += f"### `{name}.{method}`", _call(method, member), _prose(member)
    return "\n\n".join(parts)


def on_config(config: MkDocsConfig) -> None:
    """List the pages in the navigation."""
    config.nav.append({"API reference": [f"api/oneflow{each}.md" for each in NAMESPACES]})


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Write the pages."""
    for each in NAMESPACES:
        files.append(File.generated(config, f"api/oneflow{each}.md", content=_page(each)))
