"""Check the GPU path and measure it, in one table. It needs no network, and under ten minutes.

With OFJAX_ACCELERATOR=cpu it runs at tiny sizes, to show that the script itself works.
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from sides import OURS, Case, Side, take_turns

TESTS = ("test_kernels.py", "test_ops_on_cuda.py", "test_devices.py")
PEERS = ("PyTorch", "torch.compile")
IS_SMALL = os.environ.get("OFJAX_ACCELERATOR") == "cpu"
MIN_SHARE_OF_BANDWIDTH = 0.8
# TF32 and bfloat16 round more than the CPU does.
AGREEMENT = 2e-2

MODELS = {
    "resnet50-1": Case("resnet50", {"PyTorch": 2}, 1),
    "resnet50-2": Case("resnet50", {"PyTorch": 2}, 2),
    "resnet50-4": Case("resnet50", {"PyTorch": 2}, 4),
    "resnet50-8": Case("resnet50", {}, 8),
    "resnet50-16": Case("resnet50", {"PyTorch": 1.3}, 16),
    "gpt2": Case("gpt2", {"torch.compile": 1}, 8),
}
SMALL_MODELS = {"gpt2": Case("gpt2", {}, 1, sizes=(("tokens", 16), ("blocks", 1)))}


def row(name: str, times: dict[str, float], note: str) -> None:
    """`times` are in seconds, with ours first. The others are also shown as a multiple of it."""
    ours, *_ = times.values()
    cells = [
        f"{times[side] * 1000:.3g} ({times[side] / ours:.2f})" if side in times else ""
        for side in ("Graph", "XLA", *PEERS)
    ]
    print(f"| {name} | {ours * 1000:.3g} | {' | '.join(cells)} | {note} |", flush=True)


def run_tests() -> bool:
    root = Path(__file__).parents[1]
    command = [sys.executable, "-m", "pytest", "-q", "-n", "auto", "--tb=short"]
    done = subprocess.run(
        [*command, *[f"tests/{name}" for name in TESTS]], cwd=root, capture_output=True, text=True
    )
    print(done.stdout + done.stderr if done.returncode else done.stdout.splitlines()[-1])
    return done.returncode == 0


def measure_kernels() -> None:
    import kernels

    bandwidth = kernels.copy_bandwidth()
    for make, *sizes in kernels.SMALL_SIZES if IS_SMALL else kernels.SIZES:
        op, sides = make(*sizes), {"ours": "on", "XLA": "off", "PyTorch": "PyTorch"}
        times = {name: kernels.seconds(kernels.prepared(op, side)) for name, side in sides.items()}
        share = op.passes * 2 * math.prod(op.shapes[0]) / times["ours"] / bandwidth
        note = f"{share:.0%} of {bandwidth / 1e12:.2f} TB/s"
        note += ", MISSED" * (share < MIN_SHARE_OF_BANDWIDTH)
        row(f"{make.__name__} {'x'.join(map(str, sizes))}", times, note if op.passes else "")


def measure_models(cache: str) -> None:
    cases = SMALL_MODELS if IS_SMALL else MODELS
    # Compiling takes most of the time, so all of it is done at once, before anything is timed.
    started = {
        name: {side: Side(case._replace(device="cuda"), side, cache) for side in (*OURS, *PEERS)}
        for name, case in cases.items()
    }
    for sides in started.values():
        for side in sides.values():
            side.warmed_up()
    for name, sides in started.items():
        take_turns(sides, seconds=0, tolerance=AGREEMENT)
        times = {side: statistics.median(each.step_seconds) for side, each in sides.items()}
        notes = [
            f"{target} times {peer}{', MISSED' * (times[peer] < target * times['eager'])}"
            for peer, target in cases[name].targets.items()
        ]
        row(name, times, "".join(notes))
        for side in sides.values():
            side.finish()


def main() -> None:
    parts = ("tests", "kernels", "models")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    only = parser.parse_args().only
    import oneflow as flow

    print(flow.cuda.get_device_name(), flush=True)
    passed = "tests" not in only or run_tests()
    print(
        "\nMilliseconds, and in brackets each over ofjax's: eager for a model, and else the kernel."
        "\n\n| Workload | ofjax | As a Graph | XLA alone | PyTorch | torch.compile | Target |"
        f"\n{'| --- ' * 7}|"
    )
    if "models" in only:
        with tempfile.TemporaryDirectory() as cache:
            measure_models(cache)
    if "kernels" in only:
        measure_kernels()
    sys.exit(0 if passed else "some tests failed")


if __name__ == "__main__":
    main()
