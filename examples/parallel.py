"""Train one model data-, tensor- and pipeline-parallel. Only where its tensors live differs.

python -m oneflow.distributed.launch --nproc_per_node 2 examples/parallel.py
"""

import numpy as np

import oneflow as flow

nn, F = flow.nn, flow.nn.functional
BROADCAST, ROWS, COLUMNS = flow.sbp.broadcast, flow.sbp.split(0), flow.sbp.split(1)
KIND = "cuda" if flow.cuda.is_available() else "cpu"
ALL, RANKS = flow.placement.all(KIND), flow.env.get_world_size()
WIDTH, CLASSES, STEPS, MICRO_BATCHES = 32, 8, 30, 4


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x):
        x = x.to_global(placement=self.norm.weight.placement)  # From the stage before, if any.
        update = self.down(F.gelu(self.up(self.norm(x))))
        return x + update.to_global(sbp=x.sbp)  # Adds up a partial sum, if it is one.


class Train(nn.Graph):
    def __init__(self, model):
        super().__init__()
        self.model = model
        self.add_optimizer(flow.optim.AdamW(model.parameters(), lr=3e-3, eps=1e-4))
        self.config.set_gradient_accumulation_steps(MICRO_BATCHES)
        self.config.enable_zero(shard_min_size=256)

    def build(self, x, y):
        loss = F.cross_entropy(self.model(x), y)
        loss.backward()
        return loss


# Each way spreads the model, and says where the inputs and the labels go.


def one_process(model):
    first = flow.placement(KIND, [0])
    model.to_global(first, BROADCAST)
    return (first, BROADCAST), (first, BROADCAST)


def data_parallel(model):
    model.to_global(ALL, BROADCAST)
    return (ALL, ROWS), (ALL, ROWS)


def tensor_parallel(model):
    model.to_global(ALL, BROADCAST)
    for block in model[:-1]:
        block.up.to_global(sbp=ROWS)
        block.down.weight = nn.Parameter(block.down.weight.to_global(sbp=COLUMNS))
    return (ALL, BROADCAST), (ALL, BROADCAST)


def pipeline_parallel(model):
    stages = [flow.placement(KIND, [rank]) for rank in range(RANKS)]
    for layer, stage in zip(model, [*stages, stages[-1]]):
        layer.to_global(stage, BROADCAST)
    return (stages[0], BROADCAST), (stages[-1], BROADCAST)


def train(spread):
    flow.manual_seed(0)
    model = nn.Sequential(*[Block() for _ in range(RANKS)], nn.Linear(WIDTH, CLASSES))
    places, graph, rng = spread(model), Train(model), np.random.default_rng(0)
    for _ in range(STEPS):
        x = rng.standard_normal((16 * MICRO_BATCHES * RANKS, WIDTH), np.float32)
        batch = x, x[:, :CLASSES].argmax(1)
        losses = graph(*[flow.tensor(a, placement=p, sbp=s) for a, (p, s) in zip(batch, places)])
    loss = losses.mean().to_global(ALL, BROADCAST).item()
    held = sum(parameter.to_local().numel() for parameter in model.parameters())
    if flow.env.get_rank() == 0:
        print(f"{spread.__name__:18} last loss {loss:.4f}, {held} parameters on rank 0")
    return loss


def main():
    expected, *others = map(train, (one_process, data_parallel, tensor_parallel, pipeline_parallel))
    np.testing.assert_allclose(others, expected, rtol=1e-3)
    if flow.env.get_rank() == 0:
        print("all three agree with one process")


if __name__ == "__main__":
    main()
