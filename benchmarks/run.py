"""Time steps beside PyTorch's, and fail if a target is missed.

Each side runs in its own process, and the sides take turns, because absolute times drift.
"""

import argparse
import operator
import statistics
import sys
import tempfile

from sides import OURS, Case, Side, take_turns

MAX_PEAK, MAX_STARTS = 1.2, (18, 9)
LEVEL = 0.95  # Of torch.compile's speed. The median moves by that much.
RESNET, FAMILY = {"eager": 1.25, "Graph": 1.25}, {"eager": 1.0}
INFERENCE, BFLOAT16 = {"eager": 1.1}, {"eager": 1.0}
CASES = {
    "resnet50-1": Case("resnet50", RESNET, 1),
    "resnet50-2": Case("resnet50", RESNET, 2),
    "resnet50-4": Case("resnet50", RESNET, 4, peers=("channels-last", "torch.compile", "floor")),
    "resnet50-8": Case("resnet50", RESNET, 8),
    "resnet50-16": Case("resnet50", RESNET, 16),
    "resnet50-ddp": Case("resnet50", {"eager": 1.0}, 4, ranks=2, peers=()),
    "transformer": Case("transformer", dict.fromkeys(OURS, 1.15), peers=("torch.compile", "floor")),
    "mlp": Case("mlp", {"eager": 2, "Graph": 3}),
    "cnn": Case("cnn", {"eager": 1.1}),
    "depthwise": Case("depthwise", FAMILY),
    "grouped": Case("grouped", FAMILY),
    "transposed": Case("transposed", FAMILY),
    "lstm": Case("lstm", FAMILY),
    "gru": Case("gru", FAMILY),
    "generation": Case("generation", {"eager": 0.4}, peers=()),
    "resnet50-1-inference": Case("resnet50", INFERENCE, 1, peers=(), mode="inference"),
    "resnet50-16-inference": Case("resnet50", INFERENCE, 16, peers=(), mode="inference"),
    "bert-1-inference": Case("bert", INFERENCE, 1, peers=(), mode="inference"),
    "bert-16-inference": Case("bert", INFERENCE, 16, peers=(), mode="inference"),
    "resnet50-1-bfloat16": Case("resnet50", BFLOAT16, 1, peers=(), mode="bfloat16"),
    "transformer-bfloat16": Case("transformer", BFLOAT16, peers=(), mode="bfloat16"),
}


def measure(name: str, seconds: float, cache: str, peer_rows: list[list[str]]) -> list[str]:
    """Print a workload's row, add any for its peers, and return the targets that were missed."""
    case = CASES[name]
    names = ("PyTorch", *case.targets, *case.peers)
    sides = {side: Side(case, side, cache).warmed_up() for side in names}
    ratios = take_turns(sides, seconds, 2e-2 if case.mode == "bfloat16" else 1e-3)
    speeds = {side: statistics.median(each) for side, each in ratios.items()}
    peaks = {side: each.finish() for side, each in sides.items()}
    missed = [side for side, target in case.targets.items() if speeds[side] < target]

    def speed_of(side: str) -> str:
        if side not in sides:
            return ""
        mark = "\\*" * (side in missed)
        return f"{speeds[side]:.2f}{mark} ({min(ratios[side]):.2f}-{max(ratios[side]):.2f})"

    shown = ["PyTorch", *case.targets]
    print_row(
        name,
        f"{statistics.median(sides['PyTorch'].step_seconds) * 1000:.4g}",
        *map(speed_of, OURS),
        " / ".join(map(str, dict.fromkeys(case.targets.values()))),
        f"{speeds['floor']:.1f}" if "floor" in sides else "",
        " / ".join(f"{sides[side].start.first_step_seconds:.1f}" for side in shown),
        " / ".join(f"{sides[side].start.seconds:.0f}" for side in shown),
        " / ".join(f"{peaks[side]:.0f}" for side in shown),
    )
    if name == "resnet50-16":
        missed += [f"{side} memory" for side in OURS if peaks[side] > MAX_PEAK * peaks["PyTorch"]]
    if "torch.compile" in sides:
        warm = {side: warm_start(case, side, cache) for side in OURS}
        cells = [name, speed_of("channels-last"), speed_of("torch.compile")]
        cells += [f"{sides['torch.compile'].start.seconds:.0f}"]
        peer_rows.append([*cells, " / ".join(f"{start:.1f}" for start in warm.values())])
        for side in OURS:
            starts = sides[side].start.seconds, warm[side]
            is_late = name == "resnet50-4" and any(map(operator.gt, starts, MAX_STARTS))
            is_behind = speeds[side] < LEVEL * speeds["torch.compile"]
            missed += [f"{side} start"] * is_late + [f"{side} against torch.compile"] * is_behind
    return [f"{name} {target}" for target in missed]


def warm_start(case: Case, side: str, cache: str) -> float:
    (again := Side(case, side, cache).warmed_up()).finish()
    return again.start.seconds


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seconds", type=float, default=10, help="time for each workload")
    arguments, missed, peer_rows = parser.parse_args(), [], []
    costs = "First step, s", "Start, s", "Peak MiB"
    print_heading("Workload", "PyTorch, ms", "Eager", "Graph", "Target", "Floor", *costs)
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as cache:
            missed += measure(name, arguments.seconds, cache, peer_rows)
    print()
    print_heading("Workload", "Channels last", "torch.compile", "Its start, s", "Our warm start, s")
    for cells in peer_rows:
        print_row(*cells)
    sys.exit(f"targets were missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
