"""Devices. Where there is no GPU, the CPU stands in for one, to test the bookkeeping."""

import pytest

import oneflow as flow
from ofjax.engine import runtime
from support import Spent, Train, assert_same_state, batch, classifier, state_of, train_step


@pytest.fixture
def cuda(monkeypatch):
    if not flow.cuda.is_available():
        devices = runtime._devices
        monkeypatch.setattr(runtime, "_devices", lambda kind: devices("cpu"))
    yield
    flow.engine.synchronize()


def test_devices_print_and_compare_as_in_oneflow():
    device = flow.ones(1).device
    assert (str(device), repr(device)) == ("cpu:0", "device(type='cpu', index=0)")
    assert device == flow.device("cpu") == flow.device("cpu:0") != flow.device("cuda")
    with pytest.raises(RuntimeError, match="'gpu'"):
        flow.device("gpu")


@pytest.mark.parametrize(
    "use",
    [lambda m: m.cuda(), lambda m: m.weight.to("cuda"), lambda m: flow.ones(1, device="cuda")],
)
def test_cuda_without_a_gpu_is_a_clear_error(use, monkeypatch):
    monkeypatch.setattr(runtime, "device_count", lambda kind: 0)
    layer = flow.nn.Linear(2, 2)
    with pytest.raises(RuntimeError, match=r"JAX sees no GPU.*cuda12"):
        use(layer)
    assert layer(flow.ones(2)).device.type == "cpu"


def test_mixing_devices_raises_at_the_call_except_for_a_0d_tensor(cuda):
    x = flow.ones(2, device="cuda")
    with pytest.raises(RuntimeError, match="cpu:0 and cuda:0"):
        x + flow.ones(2)
    assert repr(x * flow.tensor(3.0)) == "tensor([3., 3.], device='cuda:0', dtype=oneflow.float32)"
    assert x[flow.tensor([1])].is_cuda
    with pytest.raises(RuntimeError, match="cuda:99 does not exist"):
        x.to("cuda:99")


def test_gradients_come_back_across_a_transfer(cuda):
    x = flow.tensor([1.0, 2.0], requires_grad=True)
    x.cuda().square().sum().cpu().backward()
    assert (x.grad.device.type, x.grad.tolist()) == ("cpu", [2, 4])


def test_an_accelerator_trains_like_the_cpu_and_never_uses_numpy(cuda):
    models = classifier(), classifier().cuda(), classifier().to("cuda")
    optimizers = [flow.optim.SGD(model.parameters(), lr=0.1, momentum=0.9) for model in models]
    graph = Train(models[2], optimizers[2])
    for step in range(4):
        x, y = batch(step)
        train_step(models[0], optimizers[0], x, y)
        with Spent() as spent:
            train_step(models[1], optimizers[1], x.cuda(), y.cuda())
            assert graph(x.cuda(), y.cuda()).is_cuda
        assert spent.numpy_ops == 0
    assert_same_state(models[1], models[0], 1e-2)
    assert_same_state(models[2], models[0], 1e-2)


def test_a_step_does_not_wait_for_its_check_and_the_next_read_raises(cuda):
    model = classifier().cuda()
    before, (x, y) = state_of(model), batch(0)
    loss = train_step(model, flow.optim.SGD(model.parameters()), x.cuda(), (y + 3).cuda())
    with pytest.raises(IndexError, match="out of range for 3 classes"):
        loss.item()
    assert state_of(model) == before


def test_an_offloaded_tensor_keeps_its_elements(cuda):
    x = flow.ones(2, device="cuda") * 2
    x.offload()
    assert (x.is_offloaded(), (x + 1).tolist(), x.get_device()) == (True, [3, 3], 0)
    x.load()
    assert (x.is_offloaded(), x.tolist(), x.is_cuda) == (False, [2, 2], True)
