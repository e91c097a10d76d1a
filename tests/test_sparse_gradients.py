"""Sparse gradients, against a dense table of which only the rows in use are updated."""

from functools import partial

import numpy as np
import pytest

import oneflow as flow
from row_reference import OPTIMIZERS, Reference, Tagger, batches
from support import Spent, Train, assert_close, train_step

nn, F, optim = flow.nn, flow.nn.functional, flow.optim


def tagger(**options):
    flow.manual_seed(2)
    return Tagger(nn.Embedding(12, 4, **options))


def assert_follows(model, step, make_optimizer, padding=None):
    reference = Reference(model.table.weight.detach().numpy(), make_optimizer, padding)
    for ids, labels in batches(4):
        loss = step(flow.tensor(ids), flow.tensor(labels))
        assert_close(loss.mean(), reference.step(ids, labels))
    assert_close(model.table.weight, reference.rows)
    assert_close(model.head.weight, reference.head.weight)


@pytest.mark.parametrize("name", sorted(OPTIMIZERS.keys() - {"clipped"}))
def test_an_optimizer_updates_only_the_rows_that_were_used(name):
    model = tagger(sparse=True)
    optimizer = OPTIMIZERS[name](model.parameters())
    assert_follows(model, partial(train_step, model, optimizer), OPTIMIZERS[name])


def test_the_padding_row_is_not_even_decayed(executor):
    model = tagger(sparse=True, padding_idx=3)
    nn.init.ones_(model.table.weight)
    optimizer = OPTIMIZERS["AdamW"](model.parameters())
    assert_follows(model, partial(train_step, model, optimizer), OPTIMIZERS["AdamW"], padding=3)
    assert model.table.weight[3].tolist() == [1] * 4


class Sparse(Train):
    def add_optimizer(self, optimizer, lr_sch):
        super().add_optimizer(optimizer, is_sparse=True)


@pytest.mark.parametrize("pieces", [1, 2])
@pytest.mark.parametrize("by_optimizer", [True, False])
def test_a_graph_clips_and_updates_the_rows(pieces, by_optimizer):
    model = tagger(sparse=not by_optimizer)
    optimizer = OPTIMIZERS["clipped"](model.parameters())
    graph = (Sparse if by_optimizer else Train)(model, optimizer, pieces=pieces)
    assert_follows(model, graph, OPTIMIZERS["clipped"])


def test_a_graph_takes_a_gather_for_a_lookup():
    class Gathering(nn.Embedding):
        def forward(self, ids):
            return flow._C.gather(self.weight, ids, 0)

    model = Tagger(Gathering(12, 4))
    assert_follows(model, Sparse(model, OPTIMIZERS["Adam"](model.parameters())), OPTIMIZERS["Adam"])


@pytest.mark.parametrize("options", [{}, {"padding_idx": 1}, {"scale_grad_by_freq": True}])
def test_it_reads_as_the_dense_gradient(options):
    grads = []
    for sparse in (True, False):
        table = tagger(sparse=sparse, **options).table
        for ids in ([[1, 5], [5, 0]], [5, 7], []):
            ids = flow.tensor(ids, dtype=flow.int32)
            (table(ids).square().sum() + table(ids[:1]).sum()).backward()
        grads.append(table.weight.grad)
    assert_close(grads[0], grads[1])
    assert_close(grads[0].numpy()[5], grads[1][5])


def test_a_tied_use_or_a_write_makes_it_dense_until_it_is_cleared():
    table = nn.Embedding.from_pretrained(flow.ones(3, 1), freeze=False, sparse=True)
    optimizer = optim.SGD(table.parameters(), lr=0.5, weight_decay=1)
    (table(flow.tensor([0])).sum() + table.weight[1].sum()).backward()
    assert table.weight.grad.flatten().tolist() == [1, 1, 0]
    optimizer.zero_grad()
    table(flow.tensor([0])).sum().backward()
    table.weight.grad.add_(1)
    assert table.weight.grad.flatten().tolist() == [2, 1, 1]
    table.weight.grad.data.zero_()
    optimizer.step()
    table.weight.register_hook(lambda grad: None)
    table(flow.tensor([0])).sum().backward()
    optimizer.step()
    assert table.weight.flatten().tolist() == [0, 1, 1]


def test_second_derivatives():
    weight = flow.tensor([[2.0], [3.0]], requires_grad=True)
    loss = F.embedding(flow.tensor([1, 1]), weight, sparse=True).pow(3).sum()
    (slope,) = flow.autograd.grad(loss, weight, create_graph=True)
    assert flow.autograd.grad(slope.sum(), weight)[0].tolist() == [[0], [36]]


@pytest.mark.parametrize("in_graph", [True, False])
def test_a_bad_id_changes_nothing(in_graph):
    model = tagger(sparse=True)
    optimizer, before = OPTIMIZERS["Adam"](model.parameters()), model.table.weight.tolist()
    step = Train(model, optimizer) if in_graph else partial(train_step, model, optimizer)
    with pytest.raises(IndexError, match="id 12 is out of range"):
        step(flow.tensor([[0, 1, 11]]) + 1, flow.tensor([0]))
    assert model.table.weight.tolist() == before


def test_a_scaler_unscales_the_rows_and_skips_an_overflow():
    model = tagger(sparse=True)
    graph = Train(model, OPTIMIZERS["Adam"](model.parameters()))
    graph.set_grad_scaler(flow.amp.StaticGradScaler(64))
    assert_follows(model, graph, OPTIMIZERS["Adam"])
    before = model.table.weight.tolist()
    nn.init.constant_(model.head.weight, np.inf)
    graph(*map(flow.tensor, next(batches(1))))
    assert model.table.weight.tolist() == before


def test_a_step_needs_no_memory_for_the_whole_table():
    model = Tagger(nn.Embedding(100_000, 4, sparse=True))
    graph = Train(model, OPTIMIZERS["clipped"](model.parameters()))
    with flow.engine.use_executor("fused"):  # Other tests' tables would make this one padded.
        for ids, labels in batches(2):
            graph(flow.tensor(ids), flow.tensor(labels))
    usage = graph.memory_usage()
    assert usage.total - usage.arguments < 100_000


def test_an_optimizer_that_needs_the_whole_tensor_refuses():
    model = tagger(sparse=True)
    optimizer = optim.LAMB(model.parameters())
    with pytest.raises(ValueError, match="LAMB does not support is_sparse"):
        Sparse(model, optimizer)
    with pytest.raises(RuntimeError, match=r"LAMB cannot take the sparse .* \(12, 4\)"):
        train_step(model, optimizer, *map(flow.tensor, next(batches(1))))


def test_an_empty_batch_in_a_graph_and_a_gradient_that_is_held():
    class Sum(Train):
        def build(self, ids):
            self.model(ids).sum().backward()

    table = nn.Embedding.from_pretrained(flow.ones(2, 1), freeze=False, sparse=True)
    Sum(table, optim.SGD(table.parameters(), lr=1, weight_decay=1))(flow.arange(0))
    table(flow.tensor([0])).sum().backward()
    held = table.weight.grad
    table(flow.tensor([1])).sum().backward()
    assert held.tolist() == table.weight.tolist() == [[1], [1]]


def test_a_new_number_of_ids_needs_no_trace():
    model = tagger(sparse=True)
    optimizer = OPTIMIZERS["Adam"](model.parameters())
    with flow.engine.use_executor("numpy"):
        for count in (5, 7):
            with Spent() as spent:
                train_step(
                    model, optimizer, flow.randint(12, (count, 3)), flow.randint(3, (count,))
                )
    assert spent.traces == 0
