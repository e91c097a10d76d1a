"""What gradient accumulation and checkpointing cost in memory and speed. Fails on a missed target.

The micro-batch is fixed, so 16 steps see 16 times the samples of one.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import numpy as np

import oneflow as flow
from workloads import small_cnn, transformer

nn, MIB = flow.nn, 2**20
MODELS = {"CNN": small_cnn, "transformer": transformer}
STEPS, UNROLLED_STEPS = (1, 2, 4, 16), (2, 4)
ROUNDS = 7
MAX_GROWTH, MIN_SPEED, MAX_CHECKPOINTED = 1.05, 0.95, 0.5


class Train(nn.Graph):
    def __init__(self, workload, steps=1, unrolled=False):
        super().__init__()
        self.model, self.steps, self.pieces = workload.model, steps, steps if unrolled else 1
        self.add_optimizer(workload.optimizer)
        self.config.set_gradient_accumulation_steps(steps // self.pieces)
        self.batch = [
            flow.tensor(np.concatenate([x] * steps)) for x in (workload.inputs, workload.labels)
        ]

    def build(self, inputs, labels):
        for x, y in zip(inputs.chunk(self.pieces), labels.chunk(self.pieces)):
            loss = nn.functional.cross_entropy(self.model(x), y)
            (loss / self.pieces).backward()
        return loss

    def seconds_per_micro_batch(self, calls=1):
        started = time.perf_counter()
        for _ in range(calls):
            self(*self.batch).tolist()
        return (time.perf_counter() - started) / (calls * self.steps)

    def temporaries(self):
        self(*self.batch)
        return self.memory_usage().temporaries / MIB


def accumulation(name):
    """Print a row for each count of steps. Returns the two curves, and whether all is well."""
    workload = MODELS[name](flow, np.random.default_rng(0))
    graphs = {steps: Train(workload, steps) for steps in STEPS}
    scanned = {steps: graph.temporaries() for steps, graph in graphs.items()}
    unrolled = {1: scanned[1]} | {n: Train(workload, n, True).temporaries() for n in UNROLLED_STEPS}
    times = {steps: [] for steps in (1, 2, 16)}
    for _ in range(ROUNDS):
        for steps, taken in times.items():
            taken.append(graphs[steps].seconds_per_micro_batch(max(8 // steps, 1)))
    speeds = {}
    for steps, taken in times.items():
        ratios = [one / own for one, own in zip(times[1], taken)]
        speeds[steps] = statistics.median(ratios)
        rate = len(workload.inputs) / statistics.median(taken)
        total = graphs[steps].memory_usage().total / MIB
        print(
            f"| {name} | {steps} | {scanned[steps]:.1f} | {total:.1f} "
            f"| {rate:.0f} | {speeds[steps]:.2f} ({min(ratios):.2f}-{max(ratios):.2f}) |",
            flush=True,
        )
    return (scanned, unrolled), scanned[16] <= MAX_GROWTH * scanned[2] and speeds[16] >= MIN_SPEED


def checkpointing():
    """Compare a 12-block transformer with and without it, by the gradients of one SGD step."""
    results = []
    for is_checkpointed in (False, True):
        flow.manual_seed(0)
        workload = transformer(flow, np.random.default_rng(0), blocks=12)
        before = nn.utils.parameters_to_vector(workload.model.parameters()).detach()
        graph = Train(
            workload._replace(optimizer=flow.optim.SGD(workload.model.parameters(), lr=1))
        )
        for block in graph.model[1:-3]:
            block.to(nn.graph.GraphModule).activation_checkpointing = is_checkpointed
        size = graph.temporaries()
        results.append((size, before - nn.utils.parameters_to_vector(graph.model.parameters())))
    (plain, expected), (saving, grads) = results
    error = ((grads - expected).norm() / expected.norm()).item()
    print(
        f"\nCheckpointing takes the temporaries of 12 blocks from {plain:.0f} to {saving:.0f} MiB. "
        f"The gradients differ by {error:.0e} of their norm."
    )
    return saving <= MAX_CHECKPOINTED * plain and error < 1e-4


def plot(curves, path):
    import matplotlib.pyplot as plt

    plt.rcParams["svg.fonttype"] = "none"
    figure, panels = plt.subplots(1, len(curves), figsize=(8, 3), layout="constrained")
    for panel, (name, pair) in zip(panels, curves.items()):
        for label, curve in zip(("accumulation", "unrolled loop"), pair):
            panel.plot(list(curve), list(curve.values()), "o-", label=label)
        panel.set_xscale("log", base=2)
        panel.set_xticks(STEPS, map(str, STEPS))
        panel.set(title=name, xlabel="micro-batches", ylabel="temporaries, MiB", ylim=(0, None))
        panel.legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, help="write an SVG here; needs matplotlib")
    arguments = parser.parse_args()
    print(
        "| Model | Micro-batches | Temporaries, MiB | In all, MiB | Samples a second "
        f"| Against 1 (range) |\n{'| --- ' * 6}|"
    )
    results = {name: accumulation(name) for name in MODELS}
    met = [checkpointing(), *[is_met for _, is_met in results.values()]]
    if arguments.plot:
        plot({name: curves for name, (curves, _) in results.items()}, arguments.plot)
    sys.exit(0 if all(met) else "a target was missed")


if __name__ == "__main__":
    main()
