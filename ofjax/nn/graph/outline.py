"""A Graph as text, in OneFlow's layout."""

import textwrap
from collections.abc import Iterable

from ofjax.functions.printing import summary
from ofjax.nn.graph.graph_block import Blocks
from ofjax.nn.modules.module import Module


def section(heading: str, inputs: list[str], members: Iterable[str], outputs: list[str]) -> str:
    """A Graph or a module, with the inputs and outputs of its last recording."""
    lines = [f"(INPUT:{i}:{text})" for i, text in enumerate(inputs)]
    lines += [*members, *[f"(OUTPUT:{i}:{text})" for i, text in enumerate(outputs)]]
    return f"({heading}): (\n{textwrap.indent(chr(10).join(lines), '  ')}\n)"


def outline(name: str, module: Module, blocks: Blocks) -> str:
    """A module, with its tensors, its submodules and its settings."""
    members = [
        f"({kind}:{path}:{summary(tensor)}): ()"
        for kind, named in (
            ("PARAMETER", module.named_parameters),
            ("BUFFER", module.named_buffers),
        )
        for path, tensor in named(name, recurse=False)
    ]
    members += [outline(f"{name}.{key}", child, blocks) for key, child in module.named_children()]
    block = blocks.of[module]
    heading = f"MODULE:{name}:{module._get_name()}({module.extra_repr()})"
    return section(heading, block._inputs, [*members, repr(block)], block._outputs)
