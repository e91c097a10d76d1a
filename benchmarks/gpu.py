"""Check the GPU path and then measure it, in parts of under five minutes each.

It needs JAX and PyTorch for CUDA, pytest and pytest-xdist, but no network and no installed ofjax.
Each result is printed as it comes. With OFJAX_ACCELERATOR=cpu it runs at tiny sizes, beside
PyTorch on the CPU, to show that the script itself works.
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jobs
from sides import OURS, Case, Side, take_turns

ROOT = Path(__file__).resolve().parents[1]
IS_SMALL = os.environ.get("OFJAX_ACCELERATOR") == "cpu"
MIN_SHARE_OF_BANDWIDTH, MIN_WARM_SPEED = 0.8, 0.7
# TF32 and bfloat16 round more than the CPU does.
AGREEMENT = 2e-2
# Each process has a CUDA context, which takes about half a gigabyte of the card.
TEST_PROCESSES = 8

MODELS = {
    "resnet50-1": Case("resnet50", {"PyTorch": 2}, 1, peers=("PyTorch",)),
    "resnet50-2": Case("resnet50", {"PyTorch": 2}, 2, peers=("PyTorch",)),
    "resnet50-4": Case("resnet50", {"PyTorch": 2}, 4, peers=("PyTorch",)),
    "resnet50-16": Case("resnet50", {"PyTorch": 1.3}, 16, peers=("PyTorch",)),
    "gpt2": Case("gpt2", {"torch.compile": 1}, 8, peers=("PyTorch", "torch.compile")),
}
SMALL_MODEL = Case("mlp", {}, peers=("PyTorch",))


def report(name: str, seconds: dict[str, float], targets: dict[str, bool]) -> bool:
    """Print the times, with the others as multiples of the first. Returns whether all is met."""
    first, *_ = seconds.values()
    times = [f"{side} {each * 1000:,.2f} ms ({each / first:.2f})" for side, each in seconds.items()]
    verdicts = [f"{target}{'' if is_met else ': MISSED'}" for target, is_met in targets.items()]
    print(f"{name}: {'; '.join(times + verdicts)}", flush=True)
    return IS_SMALL or all(targets.values())


def check(*arguments: str) -> bool:
    processes = ["-n", "auto", "--maxprocesses", str(TEST_PROCESSES)]
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", *processes, *arguments]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.run(command, cwd=ROOT, env=environment).returncode == 0


def measure_kernels() -> bool:
    import gpu_kernels

    bandwidth, verdicts = gpu_kernels.copy_bandwidth(), []
    for make, *sizes in gpu_kernels.SMALL_SIZES if IS_SMALL else gpu_kernels.SIZES:
        op, sides = make(*sizes), {"kernel": "on", "XLA": "off", "PyTorch": "PyTorch"}
        times = {
            name: gpu_kernels.seconds(gpu_kernels.prepared(op, side))
            for name, side in sides.items()
        }
        share = op.passes * 2 * math.prod(op.shapes[0]) / times["kernel"] / bandwidth
        target = {f"{share:.0%} of {bandwidth / 1e12:.2f} TB/s": share >= MIN_SHARE_OF_BANDWIDTH}
        name = f"{make.__name__} {'x'.join(map(str, sizes))}"
        verdicts.append(report(name, times, target if op.passes else {}))
    return all(verdicts)


def measure_model(name: str) -> bool:
    case = SMALL_MODEL if IS_SMALL else MODELS[name]
    with tempfile.TemporaryDirectory() as cache:
        # Compiling takes most of the time, so the sides warm up together.
        names = *OURS, *case.peers
        started = {side: Side(case._replace(device=_device(side)), side, cache) for side in names}
        sides = {side: each.warmed_up() for side, each in started.items()}
        take_turns(sides, seconds=0, tolerance=AGREEMENT)
        for side in sides.values():
            side.finish()
    times = {side: statistics.median(each.step_seconds) for side, each in sides.items()}
    starts = ", ".join(f"{side} {each.start.seconds:.0f} s" for side, each in sides.items())
    targets = {
        f"{factor} times {peer}": times[peer] >= factor * times["eager"]
        for peer, factor in case.targets.items()
    }
    return report(f"{name} (starts: {starts})", times, targets)


def measure_job(name: str) -> bool:
    with tempfile.TemporaryDirectory() as cache:
        sides = {"cold": "oneflow", "PyTorch": "torch", "warm": "oneflow"}
        runs = {key: jobs.run(cache, sides[key], name, _device(key)) for key in sides}
    jobs.require_agreement(name, runs["cold"], runs["PyTorch"])
    times = {side: runs[side]["times"][-1] for side in ("warm", "cold", "PyTorch")}
    target = {f"{MIN_WARM_SPEED} warm": times["PyTorch"] >= MIN_WARM_SPEED * times["warm"]}
    return report(f"{name} ({runs['cold']['compiles'][-1]} compiles)", times, target)


def _device(side: str) -> str:
    return "cpu" if IS_SMALL and side == "PyTorch" else "cuda"


PARTS: dict[str, Callable[[], bool]] = {
    "check-kernels": partial(check, "tests/test_kernels.py"),
    "check-engine": partial(check, "tests/test_devices.py", "tests/test_random_chains.py"),
    "check-ops": partial(check, "tests/test_ops_on_cuda.py", "--samples", "1" if IS_SMALL else "8"),
    "kernels": measure_kernels,
    **{name: partial(measure_model, name) for name in MODELS},
    **{name: partial(measure_job, name) for name in jobs.JOBS},
}


def describe_card() -> None:
    """Say what is measured, and refuse to time either side on the CPU."""
    import jax
    import torch

    import oneflow as flow

    card = flow.cuda.get_device_name()
    if not (IS_SMALL or torch.cuda.is_available()):
        sys.exit(f"PyTorch {torch.__version__} cannot use the {card}. Install a build for CUDA.")
    print(f"{card}, JAX {jax.__version__}, PyTorch {torch.__version__}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    names = parser.parse_args().only
    sys.path[1:1] = checkout = [str(ROOT), str(ROOT / "ops")]
    os.environ["PYTHONPATH"] = os.pathsep.join([*checkout, os.environ.get("PYTHONPATH", "")])
    describe_card()
    failed = [name for name in names if not PARTS[name]()]
    sys.exit(f"failed, or missed a target: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
