"""Two ranks on "cuda", with the CPU in its place, and the kernels forced on."""

import pytest
from kernel_cases import CASES
from on_ranks.common import RANK, S0, S1, B, normal

import oneflow as flow
from ofjax_ops.pallas.machines import Interpreter
from support import assert_close, assert_same_state

nn, GPUS = flow.nn, flow.placement.all("cuda")


def test_each_rank_has_its_own_gpu():
    assert (flow.cuda.device_count(), flow.cuda.current_device()) == (2, RANK)
    flow.cuda.set_device(RANK)
    x = flow.full((1,), RANK + 1.0, device="cuda")
    assert x.device == flow.device("cuda") == flow.device("cuda", RANK)
    flow.comm.all_reduce(x)
    assert (x.tolist(), x.to_global(GPUS, S0).placement.type) == ([3], "cuda")


@pytest.mark.parametrize(
    "kernel, sbps",
    [
        ("norm", [S0, B, B]),
        ("softmax", [S0, B, B]),
        ("cross_entropy", [S0, S0, B, B]),
        ("attention", [S1, S1, S1, S1]),
        ("glu", [S0, B, B]),
    ],
)
def test_a_kernel_runs_on_each_shard(kernel, sbps, monkeypatch):
    case, launch, sizes = CASES[kernel][0], Interpreter.launch, []

    def listed(self, body, grid, results, *operands):
        if isinstance(size := max(operand.size for operand in operands), int):  # Not a template.
            sizes.append(size)
        return launch(self, body, grid, results, *operands)

    def outcome(*operands):
        result = case.ours(*operands)
        return result, *flow.autograd.grad(result.square().sum(), operands[: len(case.shapes)])

    leaves, constants = case.operands(flow.float32)
    expected = outcome(*leaves, *constants)
    operands = [
        x.detach().to_global(GPUS, B).to_global(sbp=sbp).requires_grad_(x.requires_grad)
        for x, sbp in zip(leaves + constants, sbps)
    ]
    monkeypatch.setattr(Interpreter, "launch", listed)
    monkeypatch.setattr(flow.backends.pallas, "mode", "on")
    case.ours(*leaves, *constants)
    whole = sizes.pop()
    for actual, wanted in zip(outcome(*operands), expected):
        assert_close(actual, wanted, 1e-4)
    # The GLU's few rows are padded to one tile either way.
    assert sizes[0] < whole or (kernel == "glu" and len(sizes) > 1)


def test_gradients_from_a_kernel_are_accumulated(monkeypatch):
    def trained(place):
        flow.manual_seed(0)
        graph = nn.Graph()
        model = graph.model = place(nn.Sequential(nn.Linear(4, 128), nn.LayerNorm(128)), B)
        graph.build = lambda x: model(x).tanh().sum().backward()
        graph.add_optimizer(flow.optim.SGD(model.parameters(), 0.1))
        graph.config.set_gradient_accumulation_steps(2)
        graph(place(normal(8, 4), S0))
        return model

    expected = trained(lambda x, sbp: x)
    monkeypatch.setattr(flow.backends.pallas, "mode", "on")
    assert_same_state(
        trained(lambda x, sbp: x.to_global(GPUS, B).to_global(sbp=sbp)), expected, 1e-4
    )


def test_a_checkpoint_that_one_rank_reads_loads_into_a_model_on_all(tmp_path):
    flow.save({"weight": flow.ones(3, 19)}, tmp_path / "saved")
    layer = flow.nn.Linear(19, 3, bias=False).to_global(flow.placement.all("cuda"), B)
    layer.load_state_dict(flow.load(tmp_path / "saved", global_src_rank=0))
    assert layer.weight.to_local().sum().item() == 57
