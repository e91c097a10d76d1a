"""Tables for any keys: their rows, their training, and their snapshots."""

import copy
import itertools
import json
import math
import signal
import struct
import subprocess
import sys
import textwrap
import time
from functools import partial

import numpy as np
import pytest

import oneflow as flow
from ofjax.one_embedding import snapshots
from ofjax.one_embedding.store import Store
from row_reference import OPTIMIZERS, Reference, Tagger, batches
from support import Train, as_graph, assert_close, through_a_file, train_step

nn, one = flow.nn, flow.one_embedding
KEYS = np.array([0, -1, 2**63 - 1, -(2**63), 2**32, 2**32 + 1, 2**53 + 1, 2**53, 7, -7, 5, 2**40])
ALL = flow.tensor(KEYS)


def embedding(path, size_factor=3, capacity=5, dim=4, tables=None, dtype=flow.float32, **options):
    """By default, most of `KEYS` do not fit in its memory."""
    store = one.make_device_mem_store_options(path, capacity, size_factor)
    return one.MultiTableEmbedding("words", dim, dtype, flow.int64, tables, store, **options)


def assert_follows(model, step, make_optimizer, padding=None):
    reference = Reference(model.table(ALL).detach().numpy(), make_optimizer, padding)
    for ids, labels in batches(4):
        loss = step(flow.tensor(KEYS[ids]), flow.tensor(labels))
        assert_close(loss.mean(), reference.step(ids, labels))
    assert_close(model.table(ALL), reference.rows)
    assert_close(model.head.weight, reference.head.weight)


def trained(path, **options):
    model = Tagger(embedding(path, **options))
    optimizer = OPTIMIZERS["Adam"](model.parameters())
    for ids, labels in batches(2):
        train_step(model, optimizer, flow.tensor(KEYS[ids]), flow.tensor(labels))
    return model, optimizer


# Rows.


def test_a_new_row_depends_on_the_seed_and_the_key_alone(tmp_path):
    rows = embedding(tmp_path)(ALL)
    assert embedding(tmp_path)(ALL.flip(0)).flip(0).tolist() == rows.tolist()
    assert len(set(rows.flatten().tolist())) == rows.numel()
    assert not flow.isclose(embedding(tmp_path, seed=1)(ALL), rows).any()
    assert_close(rows[0], [0.059585, -0.008624, -0.0968, 0.094696])  # In every release.


@pytest.mark.parametrize(
    "initializer, mean, std, low, high",
    [
        (one.make_uniform_initializer(-1, 3), 1, 4 / math.sqrt(12), -1, 3),
        (one.make_normal_initializer(2, 0.5), 2, 0.5, -1, 5),
        (one.make_trunc_normal_initializer(0, 1, -1, 1), 0, 0.5396, -1, 1),
        (one.make_trunc_normal_initializer(0, 1, 10, 11), 10.098, 0.097, 10, 11),
        (one.make_constant_initializer(3), 3, 0, 3, 3),
    ],
)
def test_initializers(tmp_path, initializer, mean, std, low, high):
    table = embedding(tmp_path, capacity=10**4, default_initializer=initializer)
    rows = table(flow.arange(10**4)).detach().numpy()
    assert_close([rows.mean(), rows.std()], [mean, std], 0.01)
    assert low <= rows.min() <= rows.max() <= high


def test_tables_and_columns(tmp_path):
    def columns(*values):
        return [one.make_column_options(one.make_constant_initializer(v)) for v in values]

    tables = [one.make_table(columns(1, 2)), one.make_table(one.make_constant_initializer(3))]
    store = one.make_cached_host_mem_store_options(1, [tmp_path], 100)
    table = one.MultiTableMultiColumnEmbedding("t", [2, 1], flow.half, flow.int32, tables, store)
    ids = partial(flow.tensor, dtype=flow.int32)
    assert table(ids([[5, 6]])).tolist() == [[[1, 1, 2], [3, 3, 3]]]
    assert table(ids([5, 8]), ids([1, 1])).tolist() == [[1, 1, 2], [3, 3, 3]]
    assert (table(ids(9), ids(0)).shape, table(ids([[5, 6]])[:0]).dtype) == ((3,), flow.half)
    with pytest.raises(IndexError, match="no table 2 among its 2"):
        table(ids([1]), ids([2]))
    with pytest.raises(ValueError, match=r"2 tables.* but got \(1, 3\)"):
        table(ids([[1, 2, 3]]))
    with pytest.raises(TypeError, match=r"key_type oneflow\.int32, but got ids of oneflow\.int64"):
        table(flow.tensor([[1, 2]]))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"dim": 0}, "embedding_dim must be positive"),
        ({"size_factor": 0}, "cannot hold a row of 4"),
        ({"capacity": 0}, "capacity must be positive"),
        ({"tables": [{"columns": []}]}, "0 columns, but embedding_dim has 1"),
        ({"default_initializer": {"type": "xavier"}}, "xavier"),
        ({"default_initializer": one.make_uniform_initializer(1, 0)}, "empty range"),
    ],
)
def test_bad_options(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        embedding(tmp_path, **options)


@pytest.mark.parametrize("capacity", [1, 7, 300])
def test_the_store_is_a_dict_whatever_its_capacity(tmp_path, capacity):
    store, model = Store(tmp_path, capacity, 2, np.dtype("f8")), {}
    random = np.random.default_rng(0)
    for turn in range(60):
        keys = random.integers(-200, 200, random.integers(0, 50)) << 54
        wanted = [model.setdefault(key, [turn, 0])[:1] for key in keys.tolist()]
        assert (
            store.read(keys, 1, lambda at, t=turn: np.tile([t, 0], (len(at), 1))).tolist() == wanted
        )
        keys = np.unique(random.integers(-200, 200, 20)) << 54
        store.write(keys, lines := random.standard_normal((len(keys), 2)))
        model |= zip(keys.tolist(), lines.tolist())
    pairs = [pair for keys, lines in store.chunks() for pair in zip(keys.tolist(), lines.tolist())]
    assert sorted(pairs) == sorted(model.items())
    assert list(tmp_path.iterdir()) == []


# Training.


@pytest.mark.parametrize("name", sorted(OPTIMIZERS.keys() - {"clipped"}))
def test_eager_training(tmp_path, name):
    model = Tagger(embedding(tmp_path))
    optimizer = one.Optimizer(OPTIMIZERS[name](model.parameters()), [model.table])
    assert_follows(model, partial(train_step, model, optimizer), OPTIMIZERS[name])


@pytest.mark.parametrize("name, pieces", [("SGD", 1), ("clipped", 1), ("clipped", 2), ("Ftrl", 4)])
def test_training_in_a_graph(tmp_path, name, pieces):
    model = Tagger(embedding(tmp_path, 1 if name == "SGD" else 3, padding_idx=-1))
    graph = Train(model, OPTIMIZERS[name](model.parameters()), pieces=pieces)
    graph.set_grad_scaler(flow.amp.StaticGradScaler(32))
    assert_follows(model, graph, OPTIMIZERS[name], padding=1)
    assert model.table(flow.tensor(-1)).tolist() == [0] * 4


def test_a_graph_follows_its_schedule_and_skips_an_overflow(tmp_path):
    class Sum(Train):
        def build(self, ids, factor):
            (self.model(ids) * factor).sum().backward()

    table = embedding(tmp_path, default_initializer=one.make_constant_initializer(0))
    optimizer = flow.optim.SGD(table.parameters(), lr=1)
    graph = Sum(table, optimizer, flow.optim.lr_scheduler.ExponentialLR(optimizer, 0.5))
    graph.set_grad_scaler(flow.amp.GradScaler(4))
    for factor in (1.0, math.inf, 1.0):
        graph(flow.tensor([9, 9]), flow.tensor(factor))
    assert table(flow.tensor(9)).tolist() == [-3] * 4


def test_a_failed_check_in_a_graph_updates_no_row(tmp_path):
    model = Tagger(embedding(tmp_path))
    before, graph = model.table(ALL).tolist(), Train(model, OPTIMIZERS["SGD"](model.parameters()))
    with pytest.raises(IndexError):
        graph(ALL[None, :3], flow.tensor([3]))
    assert model.table(ALL).tolist() == before


def test_keys_may_come_from_other_rows_and_from_draws(tmp_path):
    table = embedding(tmp_path)

    def build(ids):
        keys = table(ids).argmax(1) + flow.randint(1000, (12,))
        return keys, table(keys)

    graph = as_graph(build, table=table)
    (first, rows), (second, _) = graph(ALL), graph(ALL)
    assert rows.tolist() == table(first).tolist() and first.tolist() != second.tolist()


def test_gradients_add_up_until_a_step_uses_them(tmp_path):
    table = embedding(tmp_path, default_initializer=one.make_constant_initializer(0))
    optimizer = flow.optim.SGD(table.parameters(), lr=1)
    table(flow.tensor([4])).sum().backward()
    optimizer.zero_grad()
    for _ in range(2):
        (table(flow.tensor([3])).sum() + table.shadow.square().sum()).backward()
    optimizer.step()
    optimizer.step()
    assert table(flow.tensor([3, 4]))[:, 0].tolist() == [-2, 0]


def test_a_line_without_room_for_the_state_is_refused_before_any_update(tmp_path):
    model = Tagger(embedding(tmp_path, size_factor=2))
    before, optimizer = model.head.weight.tolist(), flow.optim.Adam(model.parameters())
    with pytest.raises(RuntimeError, match=r"keeps 8 elements.* size_factor=3 or storage_dim=12"):
        train_step(model, optimizer, ALL[None], flow.tensor([0]))
    assert model.head.weight.tolist() == before
    with pytest.raises(ValueError, match=r"lacks the parameters of the embeddings \['words'\]"):
        one.Optimizer(flow.optim.SGD(model.head.parameters()), [model.table])


def test_smart_decay_makes_up_for_missed_steps(tmp_path):
    store = one.make_cached_ssd_store_options(1, tmp_path, storage_dim=6)
    start = one.make_constant_initializer(0)
    table = one.MultiTableEmbedding("t", 1, flow.float32, flow.int64, None, store, start)
    optimizer = one.SmartDecayAdam(table.parameters(), lr=1, betas=(0.5, 0.75), eps=0)
    for key in (1, 2, 2, 1):
        table(flow.tensor([key])).sum().backward()
        optimizer.step()
    mean, square = 0.5**3 * 0.5 + 0.5, 0.75**3 * 0.25 + 0.25
    assert_close(table(flow.tensor(1)), [-1 - (mean + 0.5 * (0.5 + 0.25)) / math.sqrt(square)])


def test_ftrl_gives_oneflows_numbers():
    weight = flow.tensor([1.0, -2.0, 0.01], requires_grad=True)
    optimizer = one.Ftrl([weight], 0.1, 0.05, lambda1=0.3, lambda2=0.2, beta=0.4)
    for _ in range(3):
        weight.square().sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    assert_close(weight, [-1.2609855, 2.9578915, 0])


# Snapshots.


def test_a_state_dict_resumes_training(tmp_path):
    model, optimizer = trained(tmp_path)
    state = through_a_file([model.state_dict(), optimizer.state_dict()])
    resumed = Tagger(embedding(tmp_path, capacity=100, seed=5))
    resumed.table(flow.tensor(12345))
    second = OPTIMIZERS["Adam"](resumed.parameters())
    resumed.load_state_dict(state[0])
    second.load_state_dict(state[1])
    used = flow.tensor(KEYS[next(batches(1))[0]])
    for pair in ((model, optimizer), (resumed, second)):
        train_step(*pair, used, flow.tensor([0, 1, 2, 0]))
    assert_close(resumed.table(used), model.table(used), 1e-6)


def test_a_refused_state_dict_leaves_the_rows(tmp_path):
    model = Tagger(embedding(tmp_path))
    state = model.state_dict() | {"head.bias": flow.ones(9)}
    model, _ = trained(tmp_path)
    before = model.table(ALL).tolist()
    with pytest.raises(RuntimeError, match="size mismatch"):
        model.load_state_dict(state)
    assert model.table(ALL).tolist() == before
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.deepcopy(model)


def test_saves_of_an_unchanged_table_share_their_file(tmp_path):
    model, _ = trained(tmp_path)
    for name in ("a", "a", "b"):
        model.table.save_snapshot(name)
    model.table(flow.tensor(99))
    model.table.save_snapshot("c")
    assert [path.stat().st_nlink for path in sorted(tmp_path.glob("0-1/*/*/*.npz"))] == [2, 2, 1]


def test_a_missing_damaged_or_unfit_snapshot_changes_nothing(tmp_path):
    table = trained(tmp_path)[0].table
    table.save_snapshot("good")
    before, folder = table(ALL).tolist(), tmp_path / "0-1/snapshots/good"
    with pytest.raises(FileNotFoundError, match=r"no snapshot .*best.*\['good'\]"):
        table.load_snapshot("best")
    with pytest.raises(ValueError, match="name must be that of a file"):
        table.save_snapshot("../up")
    with pytest.raises(RuntimeError, match="12 elements of float32 for each key, but 4"):
        embedding(tmp_path, size_factor=1).load_snapshot("good")
    data = (file := next(folder.glob("*.npz"))).read_bytes()
    at = data.index(np.float32(before[0]).tobytes())
    for damaged in (data[:-30], data[:at] + b"oops" + data[at + 4 :]):
        file.write_bytes(damaged)
        with pytest.raises(RuntimeError, match=r"\.npz is damaged"):
            table.load_snapshot("good")
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"version": 2}))
    with pytest.raises(RuntimeError, match="has format 2"):
        table.load_snapshot("good")
    assert table(ALL).tolist() == before


def write(paths, lines, name="made"):
    with one.make_persistent_table_writer(paths, name, flow.int64, flow.float32, 4) as writer:
        writer.write(KEYS[[0, 0]], np.ones((2, 4), "f4"))
        writer.write(KEYS, lines)


def read(paths, name="made"):
    with one.make_persistent_table_reader(paths, name, flow.int64, flow.float32, 4) as reader:
        return sorted(pair for keys, rows in reader for pair in zip(keys.tolist(), rows.tolist()))


def test_shards_from_a_writer_load_on_another_number_of_ranks(tmp_path):
    paths, lines = [tmp_path / f"{shard}-3" for shard in range(3)], np.arange(48, dtype="f4")
    write(paths, lines := lines.reshape(12, 4))
    table = embedding(tmp_path, size_factor=1)
    table.load_snapshot("made")
    assert table(ALL).tolist() == lines.tolist()
    table.save_snapshot("again")
    assert read(paths) == read([tmp_path / "0-1"], "again") == sorted(zip(KEYS, lines.tolist()))
    with pytest.raises(TypeError, match="float64"):
        write(paths, lines.astype("f8"))
    assert len(read(paths)) == 12


@pytest.mark.parametrize("calls", range(4))
def test_a_save_that_stops_between_shards_leaves_one_whole_snapshot(tmp_path, monkeypatch, calls):
    paths, made = [tmp_path / "0-2", tmp_path / "1-2"], itertools.count()
    write(paths, np.zeros((12, 4), "f4"))

    def counted(function, *arguments):
        if next(made) == calls:
            raise KeyboardInterrupt
        function(*arguments)

    for name in ("write_lines", "commit"):
        monkeypatch.setattr(snapshots, name, partial(counted, getattr(snapshots, name)))
    with pytest.raises(KeyboardInterrupt):
        write(paths, np.ones((12, 4), "f4"))
    assert [line for _, line in read(paths)] == [[calls > 2] * 4] * 12


@pytest.mark.slow
def test_a_snapshot_survives_a_kill(tmp_path):
    script = """
        import sys, oneflow as flow
        one, keys = flow.one_embedding, flow.arange(20_000)
        store = one.make_device_mem_store_options(sys.argv[1], 5000)
        start = one.make_constant_initializer(0)
        table = one.MultiTableEmbedding("t", 4, flow.float32, flow.int64, None, store, start)
        optimizer = flow.optim.SGD(table.parameters(), lr=1)
        while True:
            table(keys).sum().backward()
            optimizer.step()
            print(flush=True)
            table.save_snapshot("made")
    """
    for delay in (0, 0.005, 0.02):
        command = [sys.executable, "-c", textwrap.dedent(script), tmp_path]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert [process.stdout.readline() for _ in range(3)] == [b"\n"] * 3
            time.sleep(delay)
            process.send_signal(signal.SIGKILL)
        lines = np.array([line for _, line in read([tmp_path / "0-1"])])
        assert lines.shape == (20_000, 4) and np.unique(lines).tolist() in ([-2], [-3], [-4])
        assert [path.name for path in (tmp_path / "0-1").iterdir()] == ["snapshots"]


def test_a_snapshot_of_oneflows_loads(tmp_path):
    """Blocks of 40 bytes hold two lines each. The key 7 was written twice."""
    files = {
        "KEY_SIZE": b"8\n",
        "VALUE_SIZE": b"16\n",
        "PHYSICAL_BLOCK_SIZE": b"40\n",
        "NUM_LOGICAL_BLOCKS_PER_CHUNK": b"10\n",
        "keys/key-000000000001": struct.pack("<4q", 7, -5, 7, 0),
        "values/value-000000000001": np.arange(20, dtype="f4").tobytes(),
        "snapshots/old/LIST": b"index-000000000001\n",
        "snapshots/old/index-000000000001": struct.pack("<2q", 22, 21),
    }
    for name, data in files.items():
        (path := tmp_path / "0-1" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    table = embedding(tmp_path, size_factor=1)
    table.load_snapshot("old")
    assert table(flow.tensor([-5, 7])).tolist() == [[4, 5, 6, 7], [10, 11, 12, 13]]


def test_a_snapshot_of_another_embedding_is_not_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, store = embedding("table"), one.make_device_mem_store_options("table", 5, 3)
    other = one.MultiTableEmbedding("other", 4, flow.float32, flow.int64, None, store)
    monkeypatch.chdir("table")
    table.save_snapshot("best")
    with pytest.raises(FileExistsError, match="of 'words', and not of 'other'"):
        other.save_snapshot("best")
    assert (tmp_path / "table/0-1/snapshots/best").is_dir()


def test_another_kind_of_optimizer_starts_from_no_state(tmp_path):
    first = embedding(tmp_path, default_initializer=one.make_constant_initializer(0))
    (-first(ALL).sum()).backward()
    flow.optim.Adam(first.parameters(), lr=1).step()
    (table := embedding(tmp_path)).load_state_dict(first.state_dict())
    table(ALL).sum().backward()
    flow.optim.Adagrad(table.parameters(), lr=0.25).step()
    assert_close(table(ALL), np.full((12, 4), 0.75))


def test_the_rows_outlast_what_is_done_to_the_stand_in(tmp_path):
    table = embedding(tmp_path, default_initializer=one.make_constant_initializer(0))
    (table.shadow.grad,) = flow.autograd.grad(table(ALL).sum(), table.shadow)
    table.shadow.grad = table.shadow.grad + 0
    table.shadow.grad.data = flow.zeros(1)
    flow.optim.SGD(table.double().parameters(), lr=1).step()
    assert table(ALL).unique().tolist() == [-1]
    with pytest.raises(RuntimeError, match=r"LBFGS cannot take .* the embedding 'words'"):
        flow.optim.LBFGS(table.parameters()).step(lambda: table(ALL).sum().backward() or 1.0)
