"""Sparse gradients and tables on two ranks, against one dense table with the whole batch."""

from functools import partial

import numpy as np
import pytest
from on_ranks.common import ALL, RANK, S0, S1, B, whole

import oneflow as flow
from ofjax.core.autodiff.row_gradients import rows_in
from row_reference import OPTIMIZERS, Reference, Tagger, batches
from support import Train, assert_close, train_step

nn, one = flow.nn, flow.one_embedding
EVERY_ID = flow.arange(12)


@pytest.fixture
def folder(tmp_path):
    return flow._oneflow_internal.cpu_broadcast(str(tmp_path))


def external(folder):
    store = one.make_device_mem_store_options(folder, 6, size_factor=3)
    return one.MultiTableEmbedding("words", 4, flow.float32, flow.int64, None, store)


def dense(_):
    flow.manual_seed(0)
    return nn.Embedding(12, 4, sparse=True)


def assert_follows(model, step, name, shared, every_id):
    reference = Reference(whole(model.table(every_id)).numpy(), OPTIMIZERS[name])
    for ids, labels in batches(3):
        step(shared(ids), shared(labels))
        reference.step(ids, labels)
    assert_close(whole(model.table(every_id)), reference.rows)
    assert_close(whole(model.head.weight), reference.head.weight)


@pytest.mark.parametrize("make", [external, dense])
@pytest.mark.parametrize("sbp, pieces", [(S0, 0), (B, 0), (S0, 1), (S0, 2)])
def test_global_training(folder, make, sbp, pieces):
    model = Tagger(make(folder)).to_global(ALL, B)
    name = "clipped" if pieces else "Adam"
    optimizer = OPTIMIZERS[name](model.parameters())
    step = (
        Train(model, optimizer, pieces=pieces) if pieces else partial(train_step, model, optimizer)
    )
    shared = partial(flow.tensor, placement=ALL, sbp=sbp)
    assert_follows(model, step, name, shared, EVERY_ID.to_global(ALL, B))


@pytest.mark.parametrize("sbp", [S0, S1])
def test_a_split_table_with_padding(sbp):
    model = Tagger(nn.Embedding(13, 4, 2, sparse=True)).to_global(ALL, B)
    model.table.to_global(ALL, sbp)
    reference = Reference(whole(model.table.weight).numpy(), OPTIMIZERS["AdamW"], 2)
    graph = Train(model, OPTIMIZERS["AdamW"](model.parameters()))
    for batch in batches(3):
        graph(*[flow.tensor(each, placement=ALL, sbp=S0) for each in batch])
        reference.step(*batch)
    assert model.table.weight.sbp == (sbp,)
    assert_close(whole(model.table.weight), reference.rows)


@pytest.mark.parametrize("make", [external, dense])
def test_replicas_average_their_rows(folder, make):
    model = nn.parallel.DistributedDataParallel(Tagger(make(folder)))
    step = partial(train_step, model, OPTIMIZERS["Adam"](model.parameters()))
    assert_follows(model, step, "Adam", lambda x: flow.tensor(np.split(x, 2)[RANK]), EVERY_ID)


def test_local_gradients_are_summed_and_each_key_is_stored_once(folder):
    table = external(folder)
    before = table(EVERY_ID).detach()
    table(EVERY_ID[: 1 + 2 * RANK]).sum().backward()
    flow.optim.SGD(table.parameters(), lr=1).step()
    assert_close((before - table(EVERY_ID))[:4, 0], [2, 1, 1, 0])
    again = external(folder)
    again.load_state_dict(table.state_dict())
    assert again(EVERY_ID[RANK * 12 :]).tolist() == table(EVERY_ID[RANK * 12 :]).tolist()
    table.save_snapshot("end")
    flow.comm.barrier()
    shards = [[f"{folder}/{rank}-2"] for rank in range(2)]
    readers = [
        one.make_persistent_table_reader(s, "end", flow.int64, flow.float, 12) for s in shards
    ]
    keys = [[key for keys, _ in reader for key in keys] for reader in readers]
    assert all(keys) and sorted(keys[0] + keys[1]) == list(range(12))
    with pytest.raises(FileNotFoundError, match="no snapshot"):
        table.load_snapshot("absent")


def test_replicas_may_accumulate_and_skip_a_lookup():
    class Sometimes(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding.from_pretrained(flow.ones(3, 1), freeze=False, sparse=True)
            self.bias = nn.Parameter(flow.zeros(1))

        def forward(self, looks_up):
            return self.bias + (self.table(flow.tensor([1])).sum() if looks_up else 0)

    model = nn.parallel.DistributedDataParallel(Sometimes())
    optimizer = flow.optim.SGD(model.table.parameters(), lr=1, weight_decay=1)
    model(False).backward()
    optimizer.step()
    for _ in range(6):
        model(RANK == 1).backward()
    assert rows_in(model.table.weight.grad).joined()[1].shape == (1, 1)
    optimizer.step()
    assert model.table.weight.tolist() == [[1], [-3], [1]]
