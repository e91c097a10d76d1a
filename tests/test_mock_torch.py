"""Switching `mock_torch` on and off, and whose behaviour each piece of code gets."""

import importlib
import importlib.metadata
import os
import subprocess
import sys
import textwrap

import pytest
import torch
from ranks import finished, launch_words, started

import oneflow as flow

mock = flow.mock_torch
with mock.enable():
    import torch as mocked


def ran(source, **names):
    """The globals of a module with this source."""
    exec(textwrap.dedent(source), namespace := {"__name__": "example", **names})
    return namespace


def test_blocks_nest_and_leave_pytorch_usable():
    found = ran("""
        import oneflow.mock_torch as mock
        import torch
        with mock.enable():
            import torch
            seen = [torch.__package__]
            with mock.disable():
                seen.append(torch.__package__)
            seen += [torch.__package__, mock.is_enabled()]
        seen += [torch.__package__, mock.is_enabled()]
    """)
    assert found["seen"] == ["oneflow", "torch", "oneflow", True, "torch", False]
    assert sys.modules["torch"] is torch is not mocked
    assert (
        importlib.import_module("torch.nn.utils").skip_init(torch.nn.Linear, 1, 1).in_features == 1
    )


def test_libraries_find_a_pytorch():
    with mock.enable():
        assert importlib.util.find_spec("torch") and importlib.metadata.version("torch") == "2.13.0"
        from torch.nn.modules.loss import KLDivLoss
        from torch.optim.adamw import AdamW

        with pytest.raises(ModuleNotFoundError):
            importlib.import_module("torch.absent")
    assert mocked.__version__ == "2.13.0" and mocked.__version__ > "2.6"
    assert (KLDivLoss, AdamW) == (mocked.nn.KLDivLoss, mocked.optim.AdamW)
    assert AdamW is not flow.optim.AdamW and not hasattr(mocked, "absent")


def test_a_package_is_imported_once_for_each_side(tmp_path, monkeypatch):
    (tmp_path / "uses_torch.py").write_text("import torch\ndef halve(x): return x // 2")
    monkeypatch.syspath_prepend(tmp_path)
    real = importlib.import_module("uses_torch")
    with mock.enable():
        twin = importlib.import_module("uses_torch")
    assert (real.torch, twin.torch) == (torch, mocked) and sys.modules.pop("uses_torch") is real
    assert twin.halve(flow.tensor(-3)).item() == -2
    assert mock.DynamicMockModule.from_package("uses_torch").torch.Tensor is flow.Tensor


@pytest.mark.parametrize(
    "imported, when_on, when_off",
    [
        ({"torch": mocked}, -2, -2),
        ({"flow": flow}, -1, -1),
        ({}, -2, -1),
        ({"flow": flow, "nn": mocked.nn}, -2, -1),
    ],
)
def test_a_modules_imports_choose_its_dialect(imported, when_on, when_off):
    halve = ran("def halve(x): return (x // 2).item()", **imported)["halve"]
    with mock.enable():
        assert halve(flow.tensor(-3)) == when_on
        assert flow.floor_divide(flow.tensor(-3), 2).item() == -1
    assert halve(flow.tensor(-3)) == when_off


def after(x, change):
    change(x)
    return x


# What the op rows cannot say: names, errors and defaults.
EXPRESSIONS = """
str(M.dtype), repr(M.shape), M.type(), M.type("torch.LongTensor").dtype is torch.int64
[(str(d), repr(d), d.index) for d in map(torch.device, ["cpu", "cuda", "cuda:1", "mps", "meta"])]
M.device, M.to("meta"), M.half(), M.long(), M[:0].long(), torch.nn.Parameter(M)
M[True, [1, 0]], M[[0, 1], ..., True], M[None, False, M[0] > 0], M[True, 0, True]
after(M.clone(), lambda x: x.__setitem__(([1, 0], True), M * 2))
M[1].as_strided((1,), (1,)), M.long().clamp(min=1.5), -M.long() % 3, 7 // -M.long()
torch.bernoulli(M.double() * 0), torch.randint_like(M, 1), M.new_ones([]), M.argmin(keepdim=True)
after(M + 1j, lambda z: z.real.add_(5)), after(M * M + 1j, lambda z: setattr(z, "imag", 2))
(lambda z: (z.imag, z.mul_(2))[0])(M * 1j)
torch.div(7, 2, rounding_mode="trunc"), torch.divide(7, 2), torch.mul(2, 1.5), torch.add(True, True)
torch.floor_divide(-7, 2), torch.subtract(1, 2, alpha=3)
torch.torch.ones(1), torch._softmax_backward_data(M, M * 2, -1, M.dtype)
torch.nn.AvgPool2d(0).stride, torch.nn.MaxPool1d(0, dilation=0).dilation
after(M.clone(), lambda x: x.view(torch.int32).reshape(4)[1:].zero_())
(lambda x: (x.view(torch.int32).reshape(1, 4), x.zero_())[0])(M.clone())
(lambda x: (x.reshape(4), x.add_(1))[0])(M.clone().view(torch.int32))
f"{M} {M[0, 0]} {M[0, 1]:.2f} {M.long()}"
[torch.tensor(x) for x in ([*M.double()[0]], M.double().numpy().sum(), [M[0, 0].half(), 1])]
[torch.as_tensor(x) for x in ([M.int().numpy()[0, 0], 2], [[1, 2.5]], [], [True], range(2), 1j)]
torch.distributions.constraints.positive_definite.check(torch.stack([M @ M.T, -M @ M.T]))
torch.distributions.constraints.positive_definite.check(M.abs() + 9 * torch.eye(2))
len(M[0, 0])
(M > 0) - (M > 1)
1 - (M > 0)
M.new_zeros()
M.requires_grad_().numpy()
M.bfloat16().numpy()
M.requires_grad_().normal_()
(M.requires_grad_() * 1j).sum().backward()
torch.stft(torch.ones(8), 4)
torch.cross(torch.ones(3), torch.ones(2, 3))
torch._check(M.ndim < 0, lambda: "no")
"""


@pytest.mark.parametrize("expression", EXPRESSIONS.strip().splitlines())
def test_an_expression_gives_what_pytorch_gives(expression):
    def outcome(framework):
        matrix = framework.tensor([[1.0, -2.0], [3.0, 4.0]])
        try:
            return ran(f"text = repr(({expression}))", torch=framework, M=matrix, after=after)[
                "text"
            ]
        except (TypeError, RuntimeError) as error:
            return isinstance(error, TypeError)

    assert outcome(mocked) == outcome(torch)


@pytest.mark.parametrize("name", ["float64", "bfloat16"])
def test_the_default_dtype_reaches_promotion_and_every_factory(name):
    def made(lib):
        lib.set_default_dtype(getattr(lib, name))
        try:
            n = lib.tensor([1, 3])
            results = (
                n / 3,
                n * 0.5,
                n.sqrt(),
                lib.arange(0.5, 2),
                lib.eye(1),
                lib.linspace(0, 1, 2),
            )
            return [(str(x.dtype).split(".")[1], x.tolist()) for x in results]
        finally:
            lib.set_default_dtype(lib.float32)

    assert made(mocked) == made(torch)
    assert (flow.tensor([1, 3]) / 3).dtype is flow.float32


def test_a_part_of_a_complex_tensor_never_gets_a_wrong_gradient():
    z = mocked.tensor([1j], requires_grad=True) * 1
    part = mocked.imag(z)
    with pytest.raises(RuntimeError, match="cannot be recorded"):
        part.mul_(2)
    z.mul_(2)
    with pytest.raises(RuntimeError, match="new history"):
        part.sum()


def test_replacing_a_function_reaches_the_layers(monkeypatch):
    monkeypatch.setattr(mocked.nn.init, "uniform_", lambda x, *a, **k: x.detach().fill_(7))
    assert flow.nn.Linear(1, 1).bias.item() == 7


def test_a_custom_op_has_its_own_gradient():
    double = mocked.library.custom_op("example::double", mutates_args=())(lambda x: x * 2)
    x = flow.ones(1, requires_grad=True)
    with pytest.raises(RuntimeError, match="no gradient"):
        double(x)
    mocked.library.register_autograd("example::double", lambda ctx, grad: grad * 5)
    (y := mocked.ops.example.double(x)).backward()
    assert (y.item(), x.grad.item()) == (2, 5)


def test_an_assertion_raises_from_a_graph():
    class Checked(flow.nn.Graph):
        def build(self, x):
            mocked._check_tensor_all(x > 0, lambda: "not positive")
            return x * 2

    graph = Checked()
    assert graph(flow.ones(2)).tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="not positive"):
        graph(-flow.ones(2)).tolist()


def test_a_placeholder_raises_when_it_is_used():
    class Transformed(mocked.distributions.TransformedDistribution):
        pass

    assert not isinstance(flow.ones(1), mocked.distributed.tensor.DTensor)
    for use in (Transformed, mocked.cuda.CUDAGraph, mocked.jit.trace):
        with pytest.raises(NotImplementedError, match="only so that libraries can be imported"):
            use()
    with pytest.raises(OSError, match="built for PyTorch"):
        mocked.ops.load_library("_C.so")


def test_a_dummy_lets_a_library_load_and_takes_no_tensor(capsys):
    with mock.enable(lazy=True, verbose=True):
        found = ran("""
            import torch, torch.absent.deeper
            from torch import missing
            @torch.absent.decorator(option=1)
            def kept(x): return x + 1
            class Derived(torch.absent.Base): pass
            def transformed(x): return torch.absent.vmap(kept)(x)
        """)
        assert not hasattr(mocked, "absent") and getattr(mocked, "missing", None) is None
        assert found["kept"](1) == 2 and not found["missing"] and list(found["missing"]) == []
        with pytest.raises(NotImplementedError, match=r"oneflow\.absent\.vmap.*a tensor"):
            found["transformed"](flow.ones(2))
    assert "oneflow.missing is not found in oneflow" in capsys.readouterr().out


def test_extra_dict_and_the_veto(monkeypatch):
    before = dict(sys.modules)
    with mock.enable(extra_dict={"stand_in": "json"}):
        assert importlib.import_module("stand_in.decoder") is sys.modules["json.decoder"]
    assert "stand_in" not in sys.modules and sys.modules["json"].__spec__.name == "json"
    assert before.items() <= sys.modules.items()
    monkeypatch.setenv("ONEFLOW_DISABLE_MOCK_TORCH", "1")
    with mock.enable():
        assert importlib.import_module("torch") is torch


SCRIPT = """
import sys
import torch

class Halves(torch.utils.data.Dataset):
    def __len__(self): return 1
    def __getitem__(self, index): return torch.__package__, (torch.tensor(-3) // 2).item()

if __name__ == "__main__":
    for start in sys.argv[1:]:
        options = {"num_workers": 1, "multiprocessing_context": start}
        loader = torch.utils.data.DataLoader(Halves(), None, **options)
        print(*next(iter(loader)), flush=True)
"""


@pytest.mark.slow
def test_the_command_line_reaches_workers_and_ranks(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    launch = launch_words(2)
    for words in ([script, "fork", "spawn"], [*launch, script, "fork"]):
        with started(sys.executable, "-m", "oneflow.mock_torch", *words) as process:
            done = finished(process)
        assert done.stdout.count("oneflow") == done.stdout.count("-2") == 2, done.stderr


@pytest.mark.slow
def test_a_shell_can_enable_and_disable_it():
    show = 'python -c "import torch; print(torch.__package__)"'
    commands = f"""
        eval "$(python -m oneflow.mock_torch enable --lazy)"; python -c "import torch.absent"
        {show}; ONEFLOW_DISABLE_MOCK_TORCH=1 {show}
        eval "$(python -m oneflow.mock_torch disable)"; {show}
    """
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    output = subprocess.check_output(["sh", "-ec", commands], env=os.environ | {"PATH": path})
    assert output.split() == [b"oneflow", b"torch", b"torch"]
