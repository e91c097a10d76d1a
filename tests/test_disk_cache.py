"""The disk cache: its size, whose folder is pruned, and what a process or a job finds there."""

import os

import pytest
from ranks import launched

from ofjax.engine.xla.disk_cache import MAX_BYTES, prune
from support import run_script

pytestmark = pytest.mark.slow

START = """
    import os, shutil, sys, jax, oneflow as flow
    from ofjax.engine.xla.disk_cache import directory

    def compile_ours(size, way="fused"):
        with flow.engine.use_executor(way):
            return (flow.ones(size).tanh() + 1).sum().item()

    def count(folder):
        return sum(name.endswith("-cache") for name in os.listdir(folder))
"""


def write_entry(path, size, used=1, written=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.truncate(size)  # Sparse, so it takes no room.
    os.utime(path, (used, written))
    return path


def test_the_least_recently_used_programs_go_first(tmp_path):
    kept = [
        write_entry(tmp_path / "jax-1/read-cache", 40, used=9),
        write_entry(tmp_path / "jax-2/written-cache", 40, written=8),
        write_entry(tmp_path / "jax-2/notes", 500),
        write_entry(tmp_path / "theirs/old-cache", 500),
    ]
    write_entry(tmp_path / "jax-1/stale-cache", 40, used=7)
    write_entry(tmp_path / "jax-1/stale-atime", 8)
    write_entry(tmp_path / "jax-2/stale-cache", 40)
    prune(tmp_path, 100)
    assert set(tmp_path.glob("*/*")) == set(kept)


def test_our_folder_is_scanned_once(tmp_path):
    too_much = write_entry(tmp_path / "ofjax/jax-0/old-cache", MAX_BYTES + 1)
    script = f"""{START}
    directory().mkdir()
    scans = []
    sys.addaudithook(lambda event, args: event == "os.scandir" and scans.append(str(args[0])))
    compile_ours(3), compile_ours(4), compile_ours(5)
    print(os.path.exists({str(too_much)!r}), scans.count(str(directory())), count(directory()))
    """
    assert run_script(script, XDG_CACHE_HOME=str(tmp_path)).split() == ["False", "1", "3"]


def test_a_folder_that_the_user_gives_jax_is_used_and_keeps_their_entries(tmp_path):
    theirs = write_entry(tmp_path / "theirs/large-cache", 2 * MAX_BYTES)
    script = f"""{START}
    compile_ours(2)
    first = directory()
    jax.config.update("jax_compilation_cache_dir", {str(theirs.parent)!r})
    compile_ours(3), compile_ours(4)
    print(count(first), count(directory()), directory().is_relative_to({str(theirs.parent)!r}))
    """
    assert run_script(script, XDG_CACHE_HOME=str(tmp_path)) == "1 2 True"
    assert theirs.exists()


def test_a_folder_that_is_deleted_during_a_run_comes_back(tmp_path):
    script = f"""{START}
    compile_ours(2)
    shutil.rmtree(directory())
    compile_ours(3)
    print(count(directory()))
    """
    assert run_script(script, XDG_CACHE_HOME=str(tmp_path)) == "1"


def test_a_warm_start_lowers_nothing_even_for_other_sizes_and_graphs(tmp_path):
    script = f"""{START}
    size = int(os.environ["SIZE"])
    graph = flow.nn.Graph.trace(lambda x: x.softmax(0) * 2)
    print(compile_ours(4), compile_ours(size, "padded") / size, graph(flow.ones(2)).sum().item())
    print(flow.engine.statistics().compiles, flow.engine.statistics().lowerings)
    """
    cold, warm = (
        run_script(script, XDG_CACHE_HOME=str(tmp_path), SIZE=n).split() for n in ("33", "37")
    )
    assert (cold[3:], warm[3:]) == (["3", "3"], ["3", "0"])
    assert list(map(float, warm[:3])) == pytest.approx(list(map(float, cold[:3])))


def test_a_program_from_a_users_function_is_found_by_its_text(tmp_path):
    script = f"""{START}
    factor = int(os.environ["FACTOR"])
    print(flow.interop.wrap(lambda x: x * factor)(flow.ones(1)).item())
    with flow.engine.use_executor("fused"):
        print(flow.interop.wrap(lambda x: x * factor)(flow.ones(1)).item())
    print(count(directory()))
    """
    runs = [run_script(script, XDG_CACHE_HOME=str(tmp_path), FACTOR=n).split()[1:] for n in "232"]
    assert runs == [["2.0", "1"], ["3.0", "2"], ["2.0", "2"]]


def test_a_program_that_came_from_the_cache_of_jax_is_not_stored_without_its_code(tmp_path):
    script = f"{START}\n    print(compile_ours(4), flow.engine.statistics().lowerings)"
    settings = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    first = run_script(script, **settings)
    for entry in tmp_path.glob("ofjax/*/*"):
        entry.unlink()
    assert [run_script(script, **settings) for _ in range(2)] == [first, first]


JOB = """
    import os, sys
    from pathlib import Path

    rank = int(os.environ["RANK"])
    folder = sys.argv[1 + rank]
    os.environ.update(XDG_CACHE_HOME=folder, JAX_ENABLE_COMPILATION_CACHE=str(bool(folder)))

    import oneflow as flow
    from ofjax.engine.spmd import collectives
    from ofjax.engine.xla import disk_cache

    loads, launchers = [], []
    load, launcher = disk_cache.loaded, collectives.launcher
    disk_cache.loaded = lambda *given: loads.append(found := load(*given)) or found
    collectives.launcher = lambda *given: launchers.append(given[0]) or launcher(*given)

    flow.manual_seed(0)
    everyone, factor = flow.placement.all("cpu"), int(os.environ.get("FACTOR", 0))
    change = flow.interop.wrap(lambda y: y * factor) if factor else flow.tanh
    graph = flow.nn.Graph()
    graph.layer = flow.nn.Linear(3, 2).to_global(everyone, flow.sbp.broadcast)
    graph.build = lambda x: change(graph.layer(x)).sum().backward()
    graph.add_optimizer(flow.optim.SGD(graph.layer.parameters(), 0.5))
    graph.config.set_gradient_accumulation_steps(2)
    x = flow.tensor([[0.1, 0.2, 0.3]] * 4, placement=everyone, sbp=flow.sbp.split(0))
    graph(x)
    before = flow.engine.statistics()
    graph(x)
    assert (flow.engine.statistics() - before).communications == 1
    assert launchers and all(each in loads for each in launchers)
    sys.stdout.write(f"{rank} {before.lowerings} {graph.layer.bias[0].item()}\\n")
"""


def run_job(*folders, **env):
    """How many programs each rank lowered, and the number that both trained."""
    done = launched(JOB, 2, *folders, env=env)
    assert done.returncode == 0, done.stderr
    _, lowerings, (first, second) = zip(*map(str.split, sorted(done.stdout.splitlines())))
    assert first == second
    return list(map(int, lowerings)), first


def test_a_job_loads_its_programs_whatever_each_rank_has_stored(tmp_path):
    shared, own = tmp_path / "shared", tmp_path / "own"
    ((cold, _), result), ((warm, _), again) = run_job(shared, shared), run_job(shared, shared)
    assert warm < cold and again == result
    assert run_job(shared, own) == ([warm, cold], result)
    for entry in own.glob("ofjax/*/*"):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert run_job(shared, own) == ([warm, cold], result)
    assert run_job("", own) == ([cold, warm], result)


def test_a_job_finds_a_loop_over_a_users_function_by_its_text(tmp_path):
    (_, first), (_, second) = (run_job(tmp_path, tmp_path, FACTOR=n) for n in (1, 2))
    assert float(first) - float(second) == pytest.approx(2)


def test_a_loaded_program_can_call_lapack(tmp_path):
    script = f"""{START}
    solved = flow.linalg.inv(flow.tensor([[2.0, 0.0], [2.0, 4.0]])).tolist()
    print(solved, flow.engine.statistics().lowerings)
    """
    for lowerings in (1, 0):
        printed = run_script(script, XDG_CACHE_HOME=str(tmp_path))
        assert printed == f"[[0.5, 0.0], [-0.25, 0.25]] {lowerings}"
