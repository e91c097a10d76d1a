"""Run a program with `import torch` giving ofjax, or print the shell commands that arrange that.

python -m oneflow.mock_torch train.py --epochs 3
python -m oneflow.mock_torch -m oneflow.distributed.launch --nproc_per_node 2 train.py
eval "$(python -m oneflow.mock_torch)"
eval "$(python -m oneflow.mock_torch disable)"
"""

import argparse
import os
import runpy
import shlex
import sys

from ofjax.mock_torch.settings import Settings, python_path
from ofjax.mock_torch.switch import enable


def _run(words: list[str], is_module: bool, settings: Settings) -> None:
    """Run it in this process, which may have joined a job. Its children get the mock too."""
    os.environ.update(settings.variables(), PYTHONPATH=python_path(is_mocked=True))
    sys.argv[:] = words
    sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.abspath(words[0]))
    enable()
    if is_module:
        runpy.run_module(words[0], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(words[0], run_name="__main__")


def _commands(is_mocked: bool, settings: Settings) -> str:
    variables = settings.variables() if is_mocked else dict.fromkeys(settings.variables(), "")
    return "; ".join(
        f"export {name}={shlex.quote(value)}" if value else f"unset {name}"
        for name, value in (variables | {"PYTHONPATH": python_path(is_mocked)}).items()
    )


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
    words = [*(options.module or ()), *options.words]
    if words and (options.module or words[0] not in ("enable", "disable")):
        _run(words, bool(options.module), Settings(options.lazy, options.verbose, {}))
        return
    if extra := parser.parse_args(words[1:], options).words:  # Options may follow the action.
        parser.error(f"{words[0]} takes no script, but got {extra}")
    print(_commands(words[:1] != ["disable"], Settings(options.lazy, options.verbose, {})))


if __name__ == "__main__":
    main()
