"""Time `one_embedding` as its table grows, and in a DLRM beside PyTorch, and fail on a miss."""

import importlib
import itertools
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np

FIELDS, BATCH, TURNS = 26, 2048, 9
FEW_KEYS, MANY_KEYS, WORKING_SET, BUDGET_MIB = 200_000, 20_000_000, 100_000, 256
MAX_SLOWDOWN, MAX_MEMORY, TARGET = 1.5, 1.2, 1.0
ROWS_PER_FIELD, WIDTH, STEPS_PER_TURN, WARM_UP = 40_000, 128, 3, 20


def table(flow, folder, width, budget):
    one = flow.one_embedding
    store = one.make_cached_ssd_store_options(budget, folder)
    start = one.make_constant_initializer(0.01)
    return one.MultiTableEmbedding("ids", width, flow.float32, flow.int64, None, store, start)


def as_graph(flow, model, optimizer):
    class Train(flow.nn.Graph):
        def __init__(self):
            super().__init__()
            self.model = model
            self.add_optimizer(optimizer)

        def build(self, *batch):
            loss = self.model(*batch).mean()
            loss.backward()
            return loss

    return Train()


def seconds(step, count):
    started = time.perf_counter()
    for _ in range(count):
        step()
    return (time.perf_counter() - started) / count


def growth():
    """Steps of a table alone, on one working set among few keys and among many."""
    import oneflow as flow

    random, stride = np.random.default_rng(0), 2**63 // MANY_KEYS
    working = np.arange(WORKING_SET) * (MANY_KEYS // WORKING_SET) * stride
    batches = [flow.tensor(random.choice(working, (BATCH, FIELDS))) for _ in range(20)]

    def stepper(count, folder):
        embedding = table(flow, folder, 16, BUDGET_MIB)
        with flow.no_grad():
            for start in range(0, count, BATCH * FIELDS):
                numbers = np.arange(start, min(start + BATCH * FIELDS, count))
                embedding(flow.tensor(numbers * (MANY_KEYS // count) * stride))
        graph = as_graph(flow, embedding, flow.optim.SGD(embedding.parameters(), lr=0.1))
        ids = itertools.cycle(batches)
        turn = partial(seconds, lambda: graph(next(ids)), len(batches))
        turn()
        return turn, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    with tempfile.TemporaryDirectory() as folder:
        (few, before), (many, after) = stepper(FEW_KEYS, folder), stepper(MANY_KEYS, folder)
        times = [(few(), many()) for _ in range(TURNS)]
    slowdown = statistics.median(large / small for small, large in times)
    cells = " / ".join(f"{statistics.median(each) * 1000:.1f}" for each in zip(*times))
    print("| Step, ms: 200,000 / 20 million keys | Ratio | Memory, MiB: budget / taken |")
    print(f"{'| --- ' * 3}|\n| {cells} | {slowdown:.2f} | {BUDGET_MIB} / {after - before:.0f} |\n")
    return slowdown <= MAX_SLOWDOWN and after - before <= MAX_MEMORY * BUDGET_MIB


def dlrm(flow, embedding):
    """Each field's row and a vector from the dense features meet in dot products."""
    nn, random = flow.nn, np.random.default_rng(0)

    def mlp(*widths):
        layers = [nn.Linear(*pair) for pair in itertools.pairwise(widths)]
        for layer in layers:
            weight = random.standard_normal(tuple(layer.weight.shape), "f4")
            layer.weight.data = flow.tensor(weight) / layer.in_features**0.5
            nn.init.zeros_(layer.bias)
        return nn.Sequential(*[each for layer in layers for each in (layer, nn.ReLU())][:-1])

    class Dlrm(nn.Module):
        def __init__(self):
            super().__init__()
            below = np.flatnonzero(np.tri(FIELDS + 1, k=-1))
            self.table, self.pairs = embedding, flow.tensor(below)
            self.bottom = mlp(13, 512, 256, WIDTH)
            self.top = mlp(WIDTH + len(below), 1024, 1024, 512, 256, 1)

        def forward(self, dense, ids, labels):
            x = self.bottom(dense).relu()
            rows = flow.cat([x[:, None], self.table(ids)], 1)
            if flow.__name__ == "torch":
                dots = flow.bmm(rows, rows.transpose(1, 2)).flatten(1).index_select(1, self.pairs)
            else:  # As OneFlow's own DLRM does.
                dots = flow._C.fused_dot_feature_interaction([rows])
            logits = self.top(flow.cat([x, dots], 1))
            return nn.functional.binary_cross_entropy_with_logits(logits, labels)

    return Dlrm()


def serve(side, folder):
    """Print the loss after the warm-up, and then a turn's seconds for each line of input."""
    flow = importlib.import_module("torch" if side == "PyTorch" else "oneflow")
    if side == "PyTorch":
        embedding = flow.nn.Embedding(FIELDS * ROWS_PER_FIELD, WIDTH, sparse=True)
        flow.nn.init.constant_(embedding.weight, 0.01)
    else:
        embedding = table(flow, folder, WIDTH, 1024)
        embedding(flow.arange(FIELDS * ROWS_PER_FIELD))  # PyTorch has made its rows by now too.
    model, random = dlrm(flow, embedding), np.random.default_rng(1)
    optimizer = flow.optim.SGD(model.parameters(), lr=0.1)
    graph = as_graph(flow, model, optimizer) if side == "Graph" else None

    def step():
        ranks = (ROWS_PER_FIELD ** random.random((BATCH, FIELDS))).astype(np.int64)  # Zipf's law.
        ids, dense = ranks + np.arange(FIELDS) * ROWS_PER_FIELD, random.random((BATCH, 13), "f4")
        batch = map(flow.tensor, (dense, ids, (ids[:, :1] % 4 == 0).astype("f4")))
        if graph is not None:
            return graph(*batch).item()
        optimizer.zero_grad(set_to_none=True)
        (loss := model(*batch)).backward()
        optimizer.step()
        return loss.item()

    print([step() for _ in range(WARM_UP)][-1], flush=True)
    for _ in sys.stdin:
        print(seconds(step, STEPS_PER_TURN), flush=True)


def turn(process):
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())


def beside_pytorch():
    options, sides, losses = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}, [], []
    with tempfile.TemporaryDirectory() as folder:
        for side in ("PyTorch", "eager", "Graph"):
            command = [sys.executable, __file__, side, folder]
            sides.append(subprocess.Popen(command, text=True, **options))
            losses.append(float(sides[-1].stdout.readline()))
        rounds = np.array([list(map(turn, sides)) for _ in range(TURNS)])
        for side in sides:
            side.communicate()
    np.testing.assert_allclose(losses[1:], losses[0], 1e-3)
    ratios = (rounds[:, :1] / rounds[:, 1:]).T
    cells = [f"{np.median(each):.2f} ({each.min():.2f}-{each.max():.2f})" for each in ratios]
    print(f"| DLRM in PyTorch, ms | Eager | Graph |\n{'| --- ' * 3}|")
    print(f"| {np.median(rounds[:, 0]) * 1000:.0f} | {' | '.join(cells)} |")
    return np.median(ratios, 1).min() >= TARGET


if __name__ == "__main__":
    if len(sys.argv) == 3:
        serve(*sys.argv[1:])
    elif not all([growth(), beside_pytorch()]):
        sys.exit("a target was missed")
