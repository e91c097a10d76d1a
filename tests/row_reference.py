"""The judge of sparse updates: a dense table, whose unused rows are put back after each step."""

from functools import partial

import numpy as np

import oneflow as flow

nn, optim = flow.nn, flow.optim


def _clipped(parameters):
    return optim.Adam([{"params": parameters, "clip_grad_max_norm": 0.1}], lr=0.1, eps=0.01)


OPTIMIZERS = {
    "SGD": partial(optim.SGD, lr=0.5),
    "momentum": partial(optim.SGD, lr=0.5, momentum=0.9, weight_decay=0.1),
    "Adam": partial(optim.Adam, lr=0.1, eps=1e-3),
    "AdamW": partial(optim.AdamW, lr=0.1, eps=1e-3, weight_decay=0.2),
    "Adagrad": partial(optim.Adagrad, lr=0.1, initial_accumulator_value=0.3, lr_decay=0.1),
    "RMSprop": partial(optim.RMSprop, lr=0.01, eps=1e-3),
    "Adadelta": partial(optim.Adadelta, lr=0.5),
    "Ftrl": partial(flow.one_embedding.Ftrl, lr=0.1, lambda1=0.01, lr_power=0.5),
    "clipped": _clipped,
}


def batches(count):
    """Ids below 12 of shape (4, 3), with repeats and with gaps, and labels."""
    random = np.random.default_rng(0)
    return ((random.integers(0, 12, (4, 3)), random.integers(0, 3, 4)) for _ in range(count))


class Tagger(nn.Module):
    """It looks up twice, once with ids that it has computed."""

    def __init__(self, table):
        super().__init__()
        flow.manual_seed(3)
        self.table, self.head = table, nn.Linear(4, 3)

    def forward(self, ids):
        return self.head(self.table(ids).mean(1) + self.table(ids.flip(1))[:, 0])


class Reference:
    def __init__(self, rows, make_optimizer, padding=None):
        table = nn.Embedding.from_pretrained(flow.tensor(rows), freeze=False, padding_idx=padding)
        self._model, self._padding = Tagger(table), padding
        self.rows, self.head = table.weight, self._model.head
        self._optimizer = make_optimizer(self._model.parameters())

    def step(self, ids, labels):
        optimizer, group = self._optimizer, self._optimizer.param_groups[0]
        loss = nn.functional.cross_entropy(self._model(flow.tensor(ids)), flow.tensor(labels))
        loss.backward()
        tensors = self.rows, *optimizer._state_of(self.rows, group, optimizer._rule(group).state)
        before = [tensor.detach().clone() for tensor in tensors]
        optimizer.clip_grad()
        optimizer.step()
        optimizer.zero_grad()
        unused = [row for row in range(len(self.rows)) if row not in ids or row == self._padding]
        with flow.no_grad():
            for tensor, old in zip(tensors, before):
                tensor[unused] = old[unused]
        return loss
