"""Run a program with `import torch` giving ofjax, or print the shell commands that arrange that.

python -m oneflow.mock_torch train.py --epochs 3
python -m oneflow.mock_torch -m oneflow.distributed.launch --nproc_per_node 2 train.py
eval "$(python -m oneflow.mock_torch)"
eval "$(python -m oneflow.mock_torch disable)"
"""

import argparse
import os
import shlex
import sys

from ofjax.mock_torch.settings import Settings, python_path


def main() -> None:
    """The command line."""
    parser = argparse.ArgumentParser(
        "python -m oneflow.mock_torch",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--lazy", action="store_true", help="give a dummy for an absent name")
    parser.add_argument("--verbose", action="store_true", help="print each dummy")
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module")
    parser.add_argument("words", nargs=argparse.REMAINDER, help="enable, disable, or a script")
    options = parser.parse_args()
    words = ["-m", *options.module, *options.words] if options.module else options.words
    action = words.pop(0) if words[:1] in (["enable"], ["disable"]) else None
    if action and (words := parser.parse_args(words, options).words):
        parser.error(f"{action} takes no script, but got {words}")

    variables = Settings(options.lazy, options.verbose, {}).variables()
    path = python_path(is_mocked=action != "disable")
    if words:
        os.execve(
            sys.executable, [sys.executable, *words], os.environ | variables | {"PYTHONPATH": path}
        )
    commands = [f"export PYTHONPATH={shlex.quote(path)}" if path else "unset PYTHONPATH"]
    for name, value in variables.items():
        commands += [
            f"unset {name}" if action == "disable" else f"export {name}={shlex.quote(value)}"
        ]
    print("; ".join(commands))


if __name__ == "__main__":
    main()
