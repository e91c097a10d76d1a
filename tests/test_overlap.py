"""Blocks that run on another thread while Python records the next ones."""

import multiprocessing
import os
import threading
import weakref
from concurrent.futures import Future

import numpy as np
import pytest

import oneflow as flow
from ofjax.engine import executors
from ofjax.engine.xla import background, thread_pool
from support import Spent, assert_close

nn = flow.nn
WIDTH, DEPTH = 768, 4


class Block(nn.Module):
    """As long to record as to run, and a stage by itself."""

    def __init__(self, rng, window):
        super().__init__()
        self.window = window
        self.weights = [
            flow.tensor(rng.normal(0, 0.03, (WIDTH, WIDTH)).astype("f")) for _ in range(3)
        ]
        self.calls, self.cache = flow.zeros(()), flow.zeros(2, WIDTH)

    def forward(self, x):
        for weight in self.weights * 6:
            x = (x + (x @ weight).tanh()) * 0.75 + 0.01
        self.calls += 1
        self.cache = flow.cat([self.cache, x])[-self.window :]
        return x + self.cache.mean(0)


def model(window=2):
    rng = np.random.default_rng(0)
    return nn.Sequential(*[Block(rng, window) for _ in range(DEPTH)])


def decode(blocks, steps, x=None):
    x = flow.ones(1, WIDTH) if x is None else x
    with flow.no_grad():
        return [(x := blocks(x)).tolist() for _ in range(steps)]


@pytest.fixture(autouse=True)
def _two_threads(monkeypatch):
    monkeypatch.setattr(thread_pool, "size", lambda: 2)


@pytest.fixture(scope="module")
def expected():
    with flow.engine.use_executor("numpy"):
        return decode(model(), 3)


@pytest.fixture
def warm():
    """A model after two steps, whose blocks now run in the background."""
    with flow.engine.use_executor("fused"):
        blocks = model()
        yield blocks, flow.tensor(decode(blocks, 2)[-1])


def test_decoding_overlaps_once_that_has_paid_and_a_growing_cache_compiles_once():
    with flow.engine.use_executor("numpy"):
        expected = decode(model(window=99), 30)
    blocks = model(window=99)
    with Spent() as spent:
        assert_close(decode(blocks, 30), expected, 1e-4)
    assert spent.background_launches > 5 * DEPTH and spent.compiles == 1
    assert [block.calls.item() for block in blocks] == [30] * DEPTH


@pytest.mark.parametrize("threads, has_gradients", [(2, True), (1, False)])
def test_nothing_is_cut_with_gradients_or_on_one_thread(monkeypatch, threads, has_gradients):
    monkeypatch.setattr(thread_pool, "size", lambda: threads)
    blocks = model()
    with flow.set_grad_enabled(has_gradients), Spent() as spent:
        blocks(flow.ones(1, WIDTH))
    assert not (spent.numpy_ops or spent.launches)


def test_a_graph_is_not_cut():
    class Graph(nn.Graph):
        def __init__(self):
            super().__init__()
            self.blocks = nn.Sequential(*[nn.Tanh() for _ in range(200)])

        def build(self, x):
            with flow.no_grad():
                return self.blocks(x)

    x = wanted = np.ones((200, WIDTH), "f")
    for _ in range(200):
        wanted = np.tanh(wanted)
    assert_close(Graph()(flow.tensor(x)), wanted, 1e-4)


def in_a_thread(read):
    results = []
    thread = threading.Thread(target=lambda: results.append(read()))
    thread.start()
    thread.join()
    return results[0]


def in_a_fork(read):
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=lambda: theirs.send(read()))
    child.start()
    assert ours.poll(30)
    result = ours.recv()
    child.join(30)
    return result


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "way", [lambda read: read(), in_a_thread, *[in_a_fork] * hasattr(os, "fork")]
)
def test_a_result_that_is_still_running_can_be_read_from_anywhere(warm, expected, way):
    blocks, x = warm
    with flow.no_grad(), Spent() as spent:
        x = blocks(x)
        doubled = x * 2
    assert spent.background_launches and x._storage.value.queue is not None
    assert_close(way(x.tolist), expected[2], 1e-4)
    assert_close(doubled, np.multiply(expected[2], 2), 1e-4)


def test_a_write_does_not_reach_a_block_that_is_running(warm, expected):
    blocks, x = warm
    with flow.no_grad():
        x = blocks(x)
        blocks[-1].weights[0].numpy()[...] = 0
        blocks[-1].weights[1].zero_().sum().item()
    assert_close(x, expected[2], 1e-4)


def test_a_failed_check_before_the_blocks_drops_their_writes(warm):
    blocks, x = warm
    with pytest.raises(IndexError):
        decode(blocks, 1, x[flow.tensor([0]) + 1])
    assert [block.calls.item() for block in blocks] == [2] * DEPTH


def failed(*_):
    future = Future()
    future.set_exception(MemoryError("no room"))
    return future


def refuse(*_, **__):
    raise RuntimeError("no thread")


def test_a_program_that_fails_in_the_background_runs_op_by_op(warm, expected, monkeypatch):
    monkeypatch.setattr(background, "start", failed)
    with pytest.warns(RuntimeWarning, match="no room"):
        assert_close(decode(warm[0], 1, warm[1]), expected[2:3], 1e-4)


def test_without_its_thread_a_program_runs_in_place(warm, expected, monkeypatch):
    monkeypatch.setattr(background, "start", refuse)
    assert_close(decode(warm[0], 1, warm[1]), expected[2:3], 1e-4)


@pytest.mark.filterwarnings("ignore:a queue failed")
def test_a_block_that_cannot_run_spoils_only_what_depends_on_it(warm, monkeypatch):
    blocks, x = warm
    with flow.no_grad(), monkeypatch.context() as patch:
        patch.setattr(background, "start", failed)
        last = blocks(x)
        dependent, other = last + 1, x + 1
        last += 1
        patch.setattr(executors, "_run_on_numpy", refuse)
        with pytest.raises(RuntimeError, match="no thread"):
            other.tolist()
    for spoiled in (dependent, last, last):
        with pytest.raises(RuntimeError, match="no thread"):
            spoiled.tolist()
    assert_close(other, x.numpy() + 1)
    assert [block.calls.item() for block in blocks] == [3, 3, 3, 2]


def test_the_results_of_the_last_blocks_are_not_kept(warm):
    with flow.no_grad():
        x = warm[0](warm[1])
    x.tolist()
    value = weakref.ref(x._storage.value)
    del x
    assert value() is None


def test_explain_names_the_cut(warm):
    with flow.engine.explain() as report:
        decode(warm[0], 1, warm[1])
    assert [cut.cause for cut in report.cuts] == ["the end of a block"]
