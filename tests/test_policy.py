"""What is compiled, and when: by static costs, in regions, and beside the loop."""

import functools
import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import Future

import jax
import numpy as np
import pytest

import oneflow as flow
from ofjax.engine import executors
from ofjax.engine.lru import LruCache
from ofjax.engine.policy import ledger, programs, regions
from ofjax.engine.xla import compiler
from ofjax.engine.xla.program import Program
from support import Spent, assert_close

nn, F = flow.nn, flow.nn.functional


def forget(monkeypatch):
    monkeypatch.setattr(executors, "_layouts", LruCache(64))
    monkeypatch.setattr(regions, "_regions", LruCache(4096))
    monkeypatch.setattr(ledger, "_variants", LruCache(4096))
    monkeypatch.setattr(ledger, "_programs", programs.ProgramCache())
    monkeypatch.setattr(ledger, "_compiler_is_free", 0)


@pytest.fixture(autouse=True)
def _as_in_a_new_process(monkeypatch):
    forget(monkeypatch)


def work(x):
    """Dear in NumPy, and quick to compile."""
    return x.erf().erf().erf().sum().item()


def steps_until_compiled(x):
    with Spent() as spent:
        work(x)
    return 1 + steps_until_compiled(x) if spent.numpy_ops else 0


def test_more_work_pays_sooner():
    small, large, huge = (
        steps_until_compiled(flow.tensor(np.ones(n, "f"))) for n in (2**15, 2**18, 2**24)
    )
    assert small > 4 * large > huge == 0


def test_sizes_that_never_repeat_pay_for_one_program_together():
    lengths = np.random.default_rng(0).permutation(np.arange(120_000, 120_060)).tolist()
    with Spent() as spent:
        totals = [work(flow.tensor(np.ones(length, "f"))) for length in lengths]
    assert spent.compiles == 1 and spent.padded_launches > 20
    assert_close(np.divide(totals, lengths), [totals[0] / lengths[0]] * len(lengths), 1e-4)


def test_a_size_that_stays_gets_its_exact_program_in_the_end():
    for length in range(140_000, 140_040):
        work(flow.tensor(np.ones(length, "f")))
    x = flow.tensor(np.ones(20_000, "f"))
    with flow.engine.explain() as report:
        for _ in range(1200):
            work(x)
    assert list(report.cuts[0].ways) == ["padded", "fused"]
    assert "padded to [262144]" in str(report)


def smoothed(u, turns):
    for _ in range(turns):
        u = u + 0.1 * (flow.roll(u, 1).erf() + flow.roll(u, -1).erf() - 2 * u)
    return u


def test_a_loop_of_any_length_compiles_its_body_once():
    u = flow.tensor(np.random.default_rng(0).standard_normal(30_000, "f"))
    with Spent() as spent:
        results = {turns: smoothed(u, turns).numpy().copy() for turns in (150, 170, 160)}
    assert spent.compiles == 1 and spent.region_launches > 250
    with flow.engine.use_executor("numpy"):
        assert_close(results[160], smoothed(u, 160))


def test_a_step_that_repeats_exactly_is_fused_whole_and_its_regions_are_not(monkeypatch):
    monkeypatch.setattr(ledger, "_WORTH_CUTTING", 0)
    x, names = flow.tensor(np.ones(2**17, "f")), ["erf", "tanh", "exp", "sin", "cos", "log1p"]
    chain = np.random.default_rng(0).choice(names, 40).tolist()
    with Spent() as spent:
        for _ in range(30):
            functools.reduce(lambda y, name: getattr(y, name)(), chain, x).sum().item()
    assert (spent.compiles, spent.region_launches) == (1, 0) and spent.launches


@pytest.fixture
def started(monkeypatch):
    """The ops and the outputs of each program that is begun. All pay at once, and none is built."""
    found = []

    def start(region, account, kernels):
        found.append((len(kernels), len(region.outputs)))

    monkeypatch.setattr(ledger, "_start", start)
    monkeypatch.setattr(ledger, "_SHARES_TO_PAY", (1e-9, 1e-9))
    return found


def test_a_long_loop_of_one_length_is_never_unrolled(started):
    for _ in range(3):
        u = flow.tensor(np.ones(20_000, "f"))
        for _ in range(100):
            u = u + 0.1 * (flow.roll(u, 1) + flow.roll(u, -1) - 2 * u)
        assert u.sum().item() == 20_000
    assert 0 < max(ops for ops, _ in started) < 30


def test_the_update_of_a_thousand_parameters_is_never_one_program(started):
    parameters = [nn.Parameter(flow.tensor(np.ones(8, "f"))) for _ in range(1000)]
    optimizer = flow.optim.Adam(parameters, lr=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        flow.stack(parameters).sum().backward()
        optimizer.step()
    assert_close(parameters[-1], [0.7] * 8, 1e-5)
    assert 0 < max(outputs for _, outputs in started) <= 1000


def test_the_stable_part_of_a_step_is_compiled_while_another_changes():
    u = flow.tensor(np.ones(60_000, "f"))
    with flow.engine.explain() as report, Spent() as spent:
        for length in range(3, 13):
            flow.linalg.inv(flow.eye(2) * smoothed(u, 40)[:length].sum()).tolist()
    assert spent.fused_ops > spent.numpy_ops
    assert "in regions" in report.cuts[0].ways and "ops, " in str(report)


def test_heavy_ops_of_fixed_sizes_are_not_padded_with_their_neighbours():
    x = flow.tensor(np.ones(300_000, "f"))
    with Spent() as spent:
        totals = [x.erf().erf().erf()[:length].sum().item() / length for length in range(2, 30)]
    assert spent.compiles == 1 and spent.region_launches and not spent.padded_launches
    assert_close(totals, [totals[0]] * len(totals))


def test_a_small_part_of_a_slow_step_must_save_more_before_it_is_compiled(monkeypatch):
    x = flow.tensor(np.ones(2**16, "f"))
    alone = len(until_a_compile_starts(x))
    forget(monkeypatch)
    with Spent() as spent:
        for _ in range(3 * alone):
            work(x)
            ledger._clock += 1e6
    assert not spent.compiles


def test_a_failed_check_in_one_region_drops_the_writes_of_a_later_one():
    u, total = flow.tensor(np.ones(60_000, "f")), flow.zeros(1)

    def step(index):
        total.add_(smoothed(u[flow.full((60_000,), index) + 1], 40)[:1])
        return total.item()

    expected = [step(0) for _ in range(6)][-1]
    with Spent() as spent, pytest.raises(IndexError):
        step(60_000)
    assert spent.region_launches and total.item() == expected


def test_a_cycle_longer_than_the_cache_does_not_miss_every_time(monkeypatch):
    monkeypatch.setattr(programs, "MAX_COUNT", 4)
    with flow.engine.use_executor("fused"), Spent() as spent:
        for length in [2, 3, 4, 5, 6] * 4:
            flow.zeros(length).tolist()
    assert spent.cache_hits >= 9 and spent.compiles >= 8


def test_compiles_that_were_waited_for_do_not_delay_later_ones():
    x = flow.tensor(np.ones(2**18, "f"))
    usual = steps_until_compiled(x)
    with flow.engine.use_executor("fused"):
        for length in range(2, 22):
            flow.zeros(length).tolist()
    with Spent() as spent:
        for _ in range(2 * usual):
            work(x.erf())
    assert spent.launches


@pytest.fixture
def slow_compiles(monkeypatch):
    """Compiles end only once the event is set."""
    real, gate = jax.stages.Lowered.compile, threading.Event()
    monkeypatch.setattr(jax.stages.Lowered, "compile", lambda *args: gate.wait(60) and real(*args))
    yield gate
    gate.set()


def until_a_compile_starts(x):
    before = flow.engine.statistics().compiles
    totals = []
    while flow.engine.statistics().compiles == before:
        totals.append(work(x))
    return totals


def test_the_loop_goes_on_beside_a_compile_and_switches_at_the_same_step(
    monkeypatch, slow_compiles
):
    x = flow.tensor(np.ones(2**16, "f"))
    paying = len(until_a_compile_starts(x))
    work(x)
    slow_compiles.set()
    held = paying + 1 + steps_until_compiled(x)
    forget(monkeypatch)
    assert steps_until_compiled(x) == held > paying + 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_does_not_wait_for_a_compile(slow_compiles):
    x = flow.tensor(np.ones(2**16, "f"))
    total = until_a_compile_starts(x)[0]
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: theirs.send({work(x) for _ in range(99)})
    )
    child.start()
    assert ours.poll(30) and ours.recv() == {total}
    child.join(30)
    assert child.exitcode == 0


def test_a_second_ctrl_c_ends_the_wait_for_a_compile_and_loses_nothing(slow_compiles, request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    weight, main = flow.tensor([1.0, 2.0]), threading.get_ident()
    with flow.engine.use_executor("fused"):
        weight *= 3
        for delay in (0.3, 0.6):
            threading.Timer(delay, signal.pthread_kill, (main, signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            weight.tolist()
        slow_compiles.set()
        assert weight.tolist() == [3, 6]


def test_a_compile_that_fails_in_the_background_costs_only_a_warning(monkeypatch):
    def refuse(*_):
        raise MemoryError("no room to compile")

    monkeypatch.setattr(jax.stages.Lowered, "compile", refuse)
    x = flow.tensor(np.ones(2**18, "f"))
    with pytest.warns(RuntimeWarning, match="no room") as caught:
        assert len({work(x) for _ in range(60)}) == 1
    assert len(caught) == 1


@pytest.mark.parametrize(
    "is_terminal, level, lines", [(True, "NOTSET", 1), (False, "NOTSET", 0), (True, "ERROR", 0)]
)
def test_a_long_wait_is_told_of_on_a_terminal(
    monkeypatch, caplog, request, is_terminal, level, lines
):
    monkeypatch.setattr(compiler, "SECONDS_BEFORE_NOTICE", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    logging.getLogger("ofjax").setLevel(level)
    request.addfinalizer(lambda: logging.getLogger("ofjax").setLevel("NOTSET"))
    threading.Timer(0.1, (future := Future()).set_result, [None]).start()
    compiler.wait_for([future])
    assert [__file__ in message for message in caplog.messages] == [True] * lines


def test_what_is_kept_for_each_size_is_bounded(monkeypatch):
    monkeypatch.setattr(ledger, "_variants", LruCache(50))

    def objects_after(lengths):
        for length in lengths:
            (flow.ones(length, 3).softmax(0) @ flow.ones(3, 2)).sum().item()
        flow.core.dispatch.plan.plan_for.cache_clear()
        flow.core.dispatch.bound_op.bind.cache_clear()
        gc.collect()
        return len(gc.get_objects())

    first = objects_after(range(1025, 1200))
    assert objects_after(range(1200, 1800)) - first < 2000


def test_an_array_that_many_regions_read_goes_to_xla_once(monkeypatch):
    copied, launch = [], Program.launch

    def counting(self, slots):
        copied.extend(x for x in slots if type(x) is np.ndarray and x.shape == array.shape)
        launch(self, slots)

    def total():
        rows = flow.tensor(array).unbind(0)
        return sum((row.sin() * 2).exp().tanh().sum() for row in rows).item()

    monkeypatch.setattr(Program, "launch", counting)
    array, before = np.ones((300, 2048), np.float32), flow.engine.statistics()
    for _ in range(20):
        assert total() == pytest.approx(array.size * np.tanh(np.exp(2 * np.sin(1))), 1e-4)
    assert (flow.engine.statistics() - before).region_launches > 100
    assert len(copied) <= 20
