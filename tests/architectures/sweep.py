"""Compare every architecture of transformers, and each of timm's families, with PyTorch.

PyTorch builds a tiny model with random weights, and records its outputs and gradients. The same
model then runs under `mock_torch`. This fails if under 90% agree, or if any differs in silence.

A model that differs is compared again in float64, on two images and not one. Rounding alone can
flip a ReLU, and so change a gradient. And at a batch of one, PyTorch 2.13's BatchNorm misreads a
gradient that comes back through `flatten(2).transpose(1, 2)`.
"""

import argparse
import collections
import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np

MIN_SHARE, TOLERANCE, MAX_SECONDS = 0.9, 2e-3, {"PyTorch": 40, "mock": 300}
MODELS_PER_PROCESS = 60  # Each leaves its imports and its programs in memory.


def difference(got, wanted):
    """What differs, if anything does. A gradient near zero is judged by the size of the others."""
    # Of the gradients that PyTorch leaves out, and those that it gives as zeros, either will do.
    if odd := [n for n in got.keys() ^ wanted.keys() if "output" in n or (got | wanted)[n].any()]:
        return f"only one side has {odd[:3]}"
    sizes = {name: np.abs(x[np.isfinite(x)] * 1.0).max(initial=0) for name, x in wanted.items()}
    floor = 0.01 * max([size for n, size in sizes.items() if n.startswith("gradient")], default=0)
    for name in [name for name in wanted if name in got]:
        a, b = got[name], wanted[name]
        if (a.shape, a.dtype) != (b.shape, b.dtype):
            return f"{name} is {a.dtype}{a.shape} instead of {b.dtype}{b.shape}"
        room = TOLERANCE * max(sizes[name], floor * name.startswith("gradient")) + 1e-7
        if not np.allclose(a, b, 0, room * (b.dtype.kind in "fc"), equal_nan=True):
            return f"{name} is off by {np.nanmax(abs(a * 1.0 - b)):.1e} of {sizes[name]:.1e}"
    return None


def record(name, path, dtype):
    """PyTorch's side. It counts only if it is finite, and repeats with other random draws."""
    import tiny
    import torch

    if not tiny.is_a_model(name):
        return "no model"
    problem = "too large"
    for options in tiny.recipes(name):
        try:
            if not tiny.is_small(name, options):
                continue
            torch.manual_seed(0)
            model = tiny.build(name, options, dtype)
            choices, problem = tiny.inputs(name, model, dtype), "no inputs"
        except Exception as error:
            problem = repr(error)
            continue
        for parameter in model.parameters():  # Zeros, as biases start, would hide mistakes.
            if parameter.is_floating_point():
                parameter.data += 0.02 * torch.randn_like(parameter)
        for arrays in choices:
            try:
                wanted = tiny.outcome(model, arrays)
            except Exception as error:
                problem = repr(error)
                continue
            if not wanted or any(np.isnan(x).any() for x in wanted.values()):
                problem = "no numbers"
                continue
            (twin := tiny.build(name, options, dtype)).load_state_dict(model.state_dict())
            if difference(tiny.outcome(twin, arrays), wanted):
                return "cannot run: it draws random numbers"
            state = {k: v.numpy() for k, v in model.state_dict().items()}
            path.write_bytes(pickle.dumps((options, state, arrays, wanted)))
            return "recorded"
    return f"cannot run: {problem}"


def replay(name, path, dtype):
    import tiny
    import torch

    options, state, arrays, wanted = pickle.loads(path.read_bytes())
    model = tiny.build(name, options, dtype)
    model.load_state_dict({key: torch.tensor(array) for key, array in state.items()})
    problem = difference(tiny.outcome(model, arrays), wanted)
    return f"differs: {problem}" if problem else "agrees"


class TooSlow(BaseException):
    pass


def _interrupt(*_):
    raise TooSlow


def work(side, folder, names):
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGALRM, _interrupt)
    failure = "raises" if side == "mock" else "cannot run"
    for name in names:
        verdict = folder / f"{name}.{side}"
        verdict.write_text(f"{'crashes' if side == 'mock' else failure}: the process ended")
        signal.alarm(MAX_SECONDS[side])
        try:
            verdict.write_text(
                (replay if side == "mock" else record)(name, folder / f"{name}.pkl", folder.name)
            )
        except (Exception, TooSlow) as error:
            while error.__cause__:
                error = error.__cause__
            frames = [f for f in traceback.extract_tb(error.__traceback__) if "/ofjax" not in f[0]]
            verdict.write_text(f"{failure}: {error!r:.200} in `{frames[-1].line}`")
        signal.alarm(0)


def run_side(side, folder, names):
    """The verdict on each name, from as many processes as it takes."""
    folder.mkdir(parents=True, exist_ok=True)
    python = [sys.executable, *(["-m", "oneflow.mock_torch"] if side == "mock" else [])]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "TRANSFORMERS_VERBOSITY": "error"}
    while left := [name for name in names if not (folder / f"{name}.{side}").exists()]:
        options = ["--side", side, "--folder", folder, *left[:MODELS_PER_PROCESS]]
        subprocess.run([*python, __file__, *options], env=environment | {"USE_HUB_KERNELS": "0"})
        if not (folder / f"{left[0]}.{side}").exists():
            sys.exit(f"the process for {side} does not start")
    return {name: (folder / f"{name}.{side}").read_text() for name in names}


def compare(folder, names):
    """Each side's verdicts. The folder is named for the dtype."""
    recorded = run_side("PyTorch", folder, names)
    return recorded, run_side("mock", folder, [n for n, v in recorded.items() if v == "recorded"])


def report(library, recorded, verdicts):
    """Print a library's counts, and return whether they are good enough."""
    own = {n: v for n, v in verdicts.items() if n.startswith("timm.") == (library == "timm")}
    for name, verdict in own.items():
        if verdict != "agrees":
            print(f"{name} {verdict}")
    counts = collections.Counter(verdict.partition(":")[0] for verdict in own.values())
    tried = [
        n
        for n, v in recorded.items()
        if n.startswith("timm.") == (library == "timm") and v != "no model"
    ]
    print(f"{library}: PyTorch runs {len(own)} of {len(tried)}. Under the mock: {dict(counts)}")
    return counts["agrees"] + counts["agrees in float64"] >= MIN_SHARE * len(
        own
    ) and not counts.keys() & {"differs", "crashes"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="model types, or timm.NAME; by default all")
    parser.add_argument("--folder", type=Path, help="keeps the verdicts, and goes on from them")
    parser.add_argument("--side", choices=MAX_SECONDS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        return work(options.side, options.folder, options.names)
    import tiny

    with contextlib.ExitStack() as stack:
        folder = options.folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        recorded, verdicts = compare(folder / "float32", options.names or tiny.names())
        doubtful = [name for name, verdict in verdicts.items() if verdict.startswith("differs")]
        for name, verdict in compare(folder / "float64", doubtful)[1].items():
            verdicts[name] = "agrees in float64" if verdict == "agrees" else verdicts[name]
    sys.exit(not all([report(library, recorded, verdicts) for library in ("transformers", "timm")]))  # noqa: C419


if __name__ == "__main__":
    main()
