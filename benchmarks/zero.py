"""Show the memory of each rank under ZeRO, and fail unless Adam's state falls with their number.

The transformer of `workloads.py`, data parallel in a Graph. The figures are bytes that rank 0
holds between steps, and the temporaries of its program, so they do not depend on the machine.
"""

import json
import socket
import subprocess
import sys
from functools import partial

import numpy as np

from workloads import loss_of, training_graph, transformer

RANKS, STAGES = (1, 2, 4), (0, 1, 2, 3)
MIB = 2**20


def measure_on_each_rank() -> None:
    import oneflow as flow

    def held(tensors) -> float:
        return sum(t.to_local().numel() * t.element_size() for t in tensors) / MIB

    everyone = flow.placement.all("cpu")
    for stage in STAGES:
        model, optimizer, *batch, _ = transformer(flow, np.random.default_rng(0))
        model.to_global(everyone, flow.sbp.broadcast)
        graph = training_graph(flow, model, optimizer, partial(loss_of, flow, model))
        graph.config.enable_zero(stage > 0, stage=max(stage, 1))
        graph(*[flow.tensor(x, placement=everyone, sbp=flow.sbp.split(0)) for x in batch])
        moments = [x for name, x in graph.state_dict().items() if name.endswith(("-m", "-v"))]
        figures = held(moments), held(model.parameters()), graph.memory_usage().temporaries / MIB
        if flow.env.get_rank() == 0:
            print(json.dumps(figures))


def launch(ranks: int) -> list[list[float]]:
    with socket.create_server(("127.0.0.1", 0)) as server:
        flags = [f"--nproc_per_node={ranks}", f"--master_port={server.getsockname()[1]}"]
    command = [sys.executable, "-m", "oneflow.distributed.launch", *flags, __file__, "as-rank"]
    return list(map(json.loads, subprocess.check_output(command).splitlines()))


def main() -> None:
    print("| Ranks | ZeRO stage | Adam's state, MiB | Parameters, MiB | Temporaries, MiB |")
    print("| --- " * 5 + "|")
    figures = {ranks: launch(ranks) for ranks in RANKS}
    for ranks, rows in figures.items():
        for stage, row in zip(STAGES[: 1 if ranks == 1 else None], rows):
            print(f"| {ranks} | {stage or 'off'} | {' | '.join(f'{x:.1f}' for x in row)} |")
    whole = figures[1][0][0]
    if any(row[0] > 1.05 * whole / ranks for ranks in RANKS for row in figures[ranks][1:]):
        sys.exit("the optimizer's state is not split evenly")


if __name__ == "__main__":
    measure_on_each_rank() if sys.argv[1:] == ["as-rank"] else main()
