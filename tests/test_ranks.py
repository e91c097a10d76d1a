"""Runs the files in `on_ranks` as real jobs. Each rank runs the same tests in the same order."""

import re
from pathlib import Path

import pytest
from ranks import launched

import oneflow as flow

pytestmark = pytest.mark.slow

FOLDER = Path(__file__).parent / "on_ranks"
ENVIRONMENT = {
    "PYTHONPATH": FOLDER.parent,
    "JAX_ENABLE_COMPILATION_CACHE": "false",
    "OFJAX_ACCELERATOR": "cpu",
}


@pytest.mark.parametrize(
    "name, ranks",
    [
        ("tensors", 2),
        ("graphs", 2),
        ("queued", 2),
        ("accumulation", 2),
        ("accumulation", 4),
        ("local_replicas", 2),
        ("process_groups", 3),
        ("wrapped_replicas", 2),
        ("in_step", 2),
        ("readers", 2),
        ("embeddings", 2),
        ("meshes", 4),
        ("partitioner", 4),
        ("on_cuda", 2),
    ],
)
def test_on_ranks(name, ranks, tmp_path):
    # Ranks that clean up one folder of pytest's at once trip its warnings. Here they find nothing.
    environment = ENVIRONMENT | {"PYTEST_DEBUG_TEMPROOT": tmp_path}
    plugins = ("-p", "no:cacheprovider", "-p", "no:unraisableexception")
    settings = ("-o", "addopts=", "-o", f"tmp_path_retention_count={ranks}")
    options = ("-qx", *settings, *plugins, FOLDER / f"{name}.py")
    done = launched(Path("pytest"), ranks, *options, flags=["-m"], timeout=900, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("ranks, mesh, one_in", [(2, "2", 12), (4, "2x2", 60)])
@pytest.mark.parametrize("way", ["graph", "eager"])
def test_op_rows_give_the_result_of_one_process(ranks, mesh, one_in, way, pytestconfig):
    one_in //= 12 if pytestconfig.getoption("--full") else 1
    sample = one_in, pytestconfig.getoption("--seed"), mesh, way
    done = launched(FOLDER / "op_rows.py", ranks, *sample, timeout=3600, env=ENVIRONMENT)
    assert re.fullmatch(r"([1-9]\d*) of \1 rows passed\n", done.stdout), (
        done.stdout + done.stderr[-3000:]
    )


def test_a_checkpoint_of_two_ranks_loads_on_one_and_on_four(tmp_path):
    script = """
        import sys
        import oneflow as flow

        action, path = sys.argv[1:]
        everyone = flow.placement.all("cpu")
        flow.manual_seed(int(action == "save"))
        model = flow.nn.Linear(3, 5).to_global(everyone, flow.sbp.broadcast)
        model.to_global(sbp=flow.sbp.split(0))
        if action == "save":
            flow.save({"model": model.state_dict(), "epoch": 3}, path, global_dst_rank=1)
        else:
            state = flow.load(path if flow.env.get_rank() == 0 else None, global_src_rank=0)
            assert state["epoch"] == 3 and state["model"]["bias"].placement.ranks.tolist() == [0]
            model.load_state_dict(state["model"])
        weights = model.weight.tolist()
        if flow.env.get_rank() == 0:
            print(weights)
    """
    path = tmp_path / "checkpoint"
    runs = [
        launched(script, n, action, path) for action, n in [("save", 2), ("load", 1), ("load", 4)]
    ]
    assert [run.returncode for run in runs] == [0] * 3, [run.stderr for run in runs]
    assert {run.stdout for run in runs} == {f"{flow.load(path)['model']['weight'].tolist()}\n"}
