"""Check that memory stays flat in long runs, that costs grow with the work, and the import's time.

Each figure comes from a new process. It needs Linux, for the resident set.
"""

import multiprocessing
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from os import environ
from pathlib import Path
from typing import Any

MAX_GROWTH_MIB, MAX_IMPORT_SECONDS = 20, 0.3
USUAL = {"depth": 20, "width": 256, "batch": 256}
# Each has ten times the usual work.
LARGER = {"depth": {"depth": 200}, "parameters": {"width": 810}, "batch": {"batch": 2560}}
# Ten times, and the drift of a shared machine.
MAX_COST = 13


def _resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def _trainer(depth: int, width: int, in_graph: bool = False) -> Callable[[int], float]:
    """A function that trains an MLP for one step, on a new batch of the given size."""
    import oneflow as flow
    from workloads import training_graph

    layers = [each for _ in range(depth) for each in (flow.nn.Linear(width, width), flow.nn.Tanh())]
    model = flow.nn.Sequential(*layers)
    optimizer = flow.optim.Adam(model.parameters())

    def loss_of(x, y):
        return flow.nn.functional.mse_loss(model(x), y)

    def eager(x, y):
        (loss := loss_of(x, y)).backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    train = training_graph(flow, model, optimizer, loss_of) if in_graph else eager
    return lambda batch: train(flow.randn(batch, width), flow.randn(batch, width)).item()


def growth(batches: list[int], in_graph: bool) -> tuple[float, float]:
    """The resident MiB after half of the steps, by when the caches are full, and after all."""
    step, sizes = _trainer(2, 16, in_graph), []
    for half in (batches[: len(batches) // 2], batches[len(batches) // 2 :]):
        for batch in half:
            step(batch)
        sizes.append(_resident_mib())
    return sizes[0], sizes[1]


def costs(depth: int, width: int, batch: int) -> tuple[float, float, float]:
    """The seconds of the first five steps and of a later one, and the peak MiB that they add."""
    _trainer(1, 1)(1)
    before, step, times = _resident_mib(), _trainer(depth, width), []
    for _ in range(20):
        started = time.perf_counter()
        step(batch)
        times.append(time.perf_counter() - started)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    return sum(times[:5]), statistics.median(times[5:]), peak - before


def import_seconds() -> float:
    """What `import oneflow` takes once JAX has been imported, with its bytecode at hand."""
    code = (
        "import jax, time; t = time.perf_counter(); import oneflow; print(time.perf_counter() - t)"
    )
    with tempfile.TemporaryDirectory() as bytecode:
        command = [sys.executable, "-E", "-X", f"pycache_prefix={bytecode}", "-c", code]
        runs = [subprocess.check_output(command) for _ in range(9)]
    return statistics.median(map(float, runs))


def _in_new_process(function: Callable, *args: Any, **kwargs: Any) -> Any:
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(1, spawn) as pool:
        environ["XDG_CACHE_HOME"] = cache
        return pool.submit(function, *args, **kwargs).result()


def main() -> None:
    missed = []

    def row(name: str, result: str, holds: bool) -> None:
        print(f"| {name} | {result}{' MISSED' * (not holds)} |", flush=True)
        missed.extend([name] * (not holds))

    print("| Check | Result |\n| --- | --- |")
    seconds = import_seconds()
    row("`import oneflow`, beyond JAX", f"{seconds:.2f} s", seconds <= MAX_IMPORT_SECONDS)
    for name, batches, in_graph in (
        ("20,000 eager steps", [32] * 20_000, False),
        ("20,000 Graph calls", [32] * 20_000, True),
        ("2,000 batch sizes", list(range(2000, 0, -1)), False),
    ):
        half, whole = _in_new_process(growth, batches, in_graph)
        row(name, f"{half:.0f} MiB halfway, {whole:.0f} at the end", whole - half < MAX_GROWTH_MIB)
    usual = _in_new_process(costs, **USUAL)
    for name, sizes in LARGER.items():
        ratios = [new / old for new, old in zip(_in_new_process(costs, **USUAL | sizes), usual)]
        result = "{:.1f} times the start, {:.1f} the step, {:.1f} the memory".format(*ratios)
        row(f"Ten times the {name}", result, max(ratios) <= MAX_COST)
    sys.exit(f"targets were missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
