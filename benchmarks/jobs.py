"""Time whole jobs beside PyTorch, compiling included, and fail if a target is missed.

Each run has a process of its own. A cold one starts with an empty disk cache, and the warm one
with what that left. Speed is PyTorch's time over ours.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

JOBS = "ragged_text cached_decoding q_learning looped_rnn detection short_epochs photos".split()  # noqa: SIM905
ON_AN_ACCELERATOR = JOBS[:2]
MIN_SPEED, MIN_MEANS = 0.7, {"cold": 1.0, "warm": 1.0}
MAX_STEP_SECONDS, MAX_PEAK = 3, 1.5
MAX_COMPILES, MAX_LATE_COMPILES = 150, 5


def run(cache: str, *arguments: str) -> dict:
    command = [sys.executable, Path(__file__).with_name("job_scripts.py"), *arguments]
    output = subprocess.check_output(command, env=os.environ | {"XDG_CACHE_HOME": cache}, text=True)
    return json.loads(output.splitlines()[-1])


def require_agreement(name: str, ours: dict, theirs: dict) -> None:
    """Training drifts apart by rounding, so the late steps get more room."""
    errors = [abs(a - b) / (abs(b) + 1e-6) for a, b in zip(ours["numbers"], theirs["numbers"])]
    early, late = max(errors[:3]), statistics.median(errors[2 * len(errors) // 3 :])
    if not (early < 5e-3 and late < 2e-2):
        sys.exit(f"{name}: the results differ by {early:.1e} at first, and {late:.1e} at the end")


def measure(name: str, speeds: dict[str, list[float]]) -> list[str]:
    """Print a job's row, and return the targets that it missed."""
    with tempfile.TemporaryDirectory() as cache:
        cold, theirs, warm = (run(cache, side, name) for side in ("oneflow", "torch", "oneflow"))
    require_agreement(name, cold, theirs)
    for step, (first, second) in enumerate(zip(cold["numbers"], warm["numbers"])):
        if first != second:
            sys.exit(f"{name}: step {step} gives {first} in the cold run, and {second} in the warm")
    seconds = theirs["times"][-1]
    for kind, ours in (("cold", cold), ("warm", warm)):
        speeds[kind].append(seconds / ours["times"][-1])
    longest = max(end - start for start, end in pairwise([0, *cold["times"]]))
    cells = [
        name,
        f"{seconds:.1f}",
        *[f"{each[-1]:.2f}" for each in speeds.values()],
        f"{longest:.1f}",
    ]
    print(f"| {' | '.join(cells)} | {theirs['memory']:.0f} / {cold['memory']:.0f} |", flush=True)
    misses = {
        "speed": speeds["cold"][-1] < MIN_SPEED,
        "longest step": longest > MAX_STEP_SECONDS,
        "memory": cold["memory"] > MAX_PEAK * theirs["memory"],
    }
    return [f"{name} {target}" for target, is_missed in misses.items() if is_missed]


def count_compiles(name: str) -> list[str]:
    """Print the compiles under an accelerator's policy, and return the targets that were missed."""
    with tempfile.TemporaryDirectory() as cache:
        counts = run(cache, "oneflow", name, "accelerator")["compiles"]
    late = counts[-1] - counts[2 * len(counts) // 3 - 1]
    print(f"| {name} | {counts[-1]} | {late} |", flush=True)
    return [f"{name} compiles"] * (counts[-1] > MAX_COMPILES or late > MAX_LATE_COMPILES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS)
    names = parser.parse_args().only
    print("| Job | PyTorch, s | Cold | Warm | Longest step, s | Peak MiB: PyTorch / ofjax |")
    print(f"{'| --- ' * 6}|")
    speeds: dict[str, list[float]] = {kind: [] for kind in MIN_MEANS}
    missed = [target for name in names for target in measure(name, speeds)]
    means = {kind: statistics.geometric_mean(each) for kind, each in speeds.items()}
    print(f"| Geometric mean | | {means['cold']:.2f} | {means['warm']:.2f} | | |")
    missed += [f"{kind} mean" for kind, mean in means.items() if mean < MIN_MEANS[kind]]
    print(f"\n| Job | Compiles | In the last third |\n{'| --- ' * 3}|")
    missed += [each for name in names if name in ON_AN_ACCELERATOR for each in count_compiles(name)]
    sys.exit(f"targets were missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
