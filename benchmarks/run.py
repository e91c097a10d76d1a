"""Time training steps beside PyTorch, and fail if a speed target is missed.

Each side runs in its own process, and the sides take turns, because absolute times drift.
"""

import argparse
import importlib
import math
import multiprocessing
import os
import resource
import socket
import statistics
import sys
import tempfile
import time
from multiprocessing.connection import Connection
from typing import NamedTuple

from workloads import make_step

WARM_UP_STEPS = 5
SECONDS_PER_TURN = 0.2
MIN_TURNS = 7
# PyTorch eager's time over ours.
TARGETS = {
    "mlp": {"eager": 1.0, "Graph": 2.0},
    "transformer": {"eager": 0.7, "Graph": 0.7},
    "resnet50": {"eager": 0.7, "Graph": 0.7},
    "resnet50_ddp": {"eager": 0.7},
}


class Start(NamedTuple):
    first_loss: float
    first_step_seconds: float
    warm_up_seconds: float


def serve(connection: Connection, workload: str, side: str, environment: dict[str, str]) -> None:
    os.environ.update(environment)
    flow = importlib.import_module("torch" if side == "PyTorch" else "oneflow")
    name, is_ddp = workload.removesuffix("_ddp"), workload.endswith("_ddp")
    if is_ddp and side == "PyTorch":
        flow.distributed.init_process_group("gloo")
    step = make_step(flow, name, as_graph=side == "Graph", is_ddp=is_ddp)
    started = time.perf_counter()
    first = step(), time.perf_counter() - started
    for _ in range(WARM_UP_STEPS - 1):
        step()
    connection.send(Start(*first, time.perf_counter() - started))
    while connection.recv():
        steps, started = 0, time.perf_counter()
        # Ranks must take equally many steps.
        while not steps or (not is_ddp and time.perf_counter() - started < SECONDS_PER_TURN):
            step()
            steps += 1
        connection.send((time.perf_counter() - started) / steps)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    connection.send(peak / (2**20 if sys.platform == "darwin" else 2**10))


def environments(workload: str, cache: str) -> list[dict[str, str]]:
    """The variables for each of a side's processes."""
    if not workload.endswith("_ddp"):
        return [{"XDG_CACHE_HOME": cache}]
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
    job = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": port,
        "WORLD_SIZE": "2",
        "OMP_NUM_THREADS": "1",
    }
    return [job | {"RANK": rank, "LOCAL_RANK": rank} for rank in "01"]


class Side:
    """One framework, warmed up and waiting for its turn."""

    def __init__(self, workload: str, side: str, cache: str) -> None:
        spawn = multiprocessing.get_context("spawn")
        self._connections, self._processes = [], []
        for environment in environments(workload, cache):
            ours, theirs = multiprocessing.Pipe()
            arguments = (theirs, workload, side, environment)
            self._connections.append(ours)
            self._processes.append(spawn.Process(target=serve, args=arguments, daemon=True))
            self._processes[-1].start()
            theirs.close()
        self.start: Start = max(connection.recv() for connection in self._connections)
        self.step_seconds: list[float] = []

    def _ask(self, goes_on: bool) -> float:
        for connection in self._connections:
            connection.send(goes_on)
        return max(connection.recv() for connection in self._connections)

    def take_turn(self) -> None:
        self.step_seconds.append(self._ask(True))

    def finish(self) -> float:
        """End the processes, and return the peak memory of one in MiB."""
        peak = self._ask(False)
        for process in self._processes:
            process.join()
        return peak


def measure(workload: str, seconds: float, cache: str) -> bool:
    """Print a row for each side, and say whether the targets were met."""
    sides = {name: Side(workload, name, cache) for name in ("PyTorch", *TARGETS[workload])}
    losses = {name: side.start.first_loss for name, side in sides.items()}
    if not all(math.isclose(loss, losses["PyTorch"], rel_tol=1e-3) for loss in losses.values()):
        sys.exit(f"{workload}: the first losses differ: {losses}")
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline or len(sides["PyTorch"].step_seconds) < MIN_TURNS:
        for side in sides.values():
            side.take_turn()
    met = True
    for name, side in sides.items():
        ratios = [t / ours for t, ours in zip(sides["PyTorch"].step_seconds, side.step_seconds)]
        peak, speed, target = side.finish(), statistics.median(ratios), TARGETS[workload].get(name)
        starts = [side.start]
        if target:
            again = Side(workload, name, cache)
            again.finish()
            starts.append(again.start)
            met &= speed >= target
        cells = [
            workload,
            name,
            f"{statistics.median(side.step_seconds) * 1000:.4g}",
            f"{speed:.2f} ({min(ratios):.2f}-{max(ratios):.2f})" if target else "",
            f"{target}{'' if speed >= target else ' MISSED'}" if target else "",
            " / ".join(f"{start.first_step_seconds:.2f}" for start in starts),
            " / ".join(f"{start.warm_up_seconds:.2f}" for start in starts),
            f"{peak:.0f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--seconds", type=float, default=30, help="time for each workload")
    arguments = parser.parse_args()
    print(
        "| Workload | Side | Step, ms | Speed (range) | Target | First step, s: cold / warm "
        f"| {WARM_UP_STEPS} steps, s: cold / warm | Peak MiB |\n{'| --- ' * 8}|"
    )
    with tempfile.TemporaryDirectory() as cache:
        met = [measure(workload, arguments.seconds, cache) for workload in arguments.only]
    sys.exit(0 if all(met) else "a speed target was missed")


if __name__ == "__main__":
    main()
