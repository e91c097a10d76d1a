"""Autocast and loss scaling, eagerly and in a Graph."""

import pytest
import torch

import oneflow as flow
from support import (
    Spent,
    Train,
    assert_close,
    assert_same_state,
    batch,
    state_of,
    through_a_file,
)

nn, F, amp = flow.nn, flow.nn.functional, flow.amp


@pytest.mark.parametrize("half", [flow.float16, flow.bfloat16], ids=str)
def test_each_op_gets_its_precision(half):
    x, image = flow.randn(2, 3, 4), flow.randn(2, 3, 4, 4)
    with flow.autocast("cpu", half):
        y = nn.Linear(4, 4)(x)
        narrow = [y, y @ x.mT, y.relu() * 2, nn.LayerNorm(4)(y), flow._C.amp_white_identity(x)]
        narrow += [nn.BatchNorm2d(3)(nn.Conv2d(3, 3, 1)(image)), nn.LSTM(4, 2)(y)[0]]
        narrow += [F.scaled_dot_product_attention(y, x, x), nn.MultiheadAttention(4, 2)(y, x, x)[0]]
        narrow += [flow.addmm(x[0, 0], x[0], flow.eye(4)), flow.baddbmm(x, x, x.mT @ x, beta=2)]
        wide = [y + x, y.sum(), y.exp(), y.softmax(0), F.mse_loss(y, y), x.relu()]
        wide += [
            flow._C.amp_black_identity(y),
            F.cross_entropy(y, flow.zeros(2, 4, dtype=flow.long)),
        ]
        assert (x.double() @ x.double().mT).dtype is flow.float64
        assert (flow.is_autocast_enabled(), flow.get_autocast_cpu_dtype()) == (True, half)
        with flow.autocast("cpu", enabled=False), flow.cuda.amp.autocast():
            wide.append(x @ x.mT)
    assert [t.dtype for t in narrow] == [half] * len(narrow)
    assert [t.dtype for t in wide] == [flow.float32] * len(wide)
    assert not flow.is_autocast_enabled()
    assert flow.get_autocast_gpu_dtype() is flow.get_autocast_dtype("cuda") is flow.float16


def test_values_and_gradients_are_pytorchs(executor):
    def run(lib, x, weight):
        x, weight = (lib.tensor(t.numpy(), requires_grad=True) for t in (x, weight))
        forward = lib.autocast("cpu", lib.bfloat16)(lambda: lib.nn.functional.linear(x, weight))
        y = forward()
        return y.float(), *lib.autograd.grad(y.float().square().sum(), [x, weight])

    operands = flow.randn(3, 4), flow.randn(2, 4)
    for ours, theirs in zip(run(flow, *operands), run(torch, *operands)):
        assert ours.dtype is flow.float32
        assert_close(ours, theirs, 1e-6)


@pytest.mark.parametrize("half, pieces", [(flow.float16, 2), (flow.bfloat16, 1)], ids=str)
def test_an_overflow_skips_the_step_and_lowers_the_scale(half, pieces):
    def start():
        flow.manual_seed(1)
        model = nn.Linear(6, 3)
        optimizer = flow.optim.Adam(model.parameters(), 0.01, eps=1e-3)
        return model, optimizer, amp.GradScaler(256, growth_interval=2)

    batches = [batch(step) for step in range(5)]
    batches[1][0][0, 0] = flow.inf
    model, optimizer, scaler = start()
    scales = []
    for x, y in batches:
        for piece, labels in zip(x.chunk(pieces), y.chunk(pieces)):
            with flow.autocast("cpu", half):
                loss = F.cross_entropy(model(piece), labels) / pieces
            scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        scales.append(scaler.get_scale())
    assert (scales, optimizer.state["step"]) == ([256, 128, 128, 256, 256], 4)

    def as_graph():
        *parts, scaler = start()
        graph = Train(*parts, pieces=pieces)
        graph.config.enable_amp(True, dtype=half)
        graph.set_grad_scaler(scaler)
        return graph, scaler

    graph, scaler = as_graph()
    graph(*batches[0])
    before = state_of(graph.model)
    with Spent() as spent:
        graph(*batches[1])
    assert (state_of(graph.model), scaler.get_scale(), spent.launches) == (before, 128, 1)
    saved, (graph, scaler) = through_a_file(graph.state_dict()), as_graph()
    graph.load_state_dict(saved)
    for x, y in batches[2:]:
        graph(x, y)
    assert scaler.get_scale() == 256
    assert_same_state(graph.model, model, 3e-4)


@pytest.mark.parametrize("scaler, survives", [(None, False), (amp.StaticGradScaler(2**14), True)])
def test_scaling_saves_small_gradients_and_build_sees_them_unscaled(scaler, survives):
    class Reentrant(flow.autograd.Function):
        forward = staticmethod(lambda ctx, x: ctx.save_for_backward(x) or layer(x))

        @staticmethod
        @flow.enable_grad()
        def backward(ctx, grad):
            x = ctx.saved_tensors[0].detach().requires_grad_()
            layer(x).backward(grad)
            return x.grad

    def build(x):
        y = Reentrant.apply(x.requires_grad_())
        (y.sum() * 2**-28).backward()
        return y, layer.weight.grad * 2**28, x.grad * 2**28

    layer, graph = nn.Linear(1, 1, bias=False), nn.Graph.trace(build)
    nn.init.ones_(layer.weight)
    graph.add_optimizer(flow.optim.SGD(layer.parameters()))
    graph.config.enable_amp()
    graph.set_grad_scaler(scaler)
    y, *grads = graph(flow.ones(1, 1))
    assert (y.dtype, [grad.item() for grad in grads]) == (flow.float32, [survives] * 2)


def test_the_eager_protocol():
    weight = nn.Parameter(flow.ones(1))
    optimizer, scaler = flow.optim.SGD([weight], lr=1), flow.cuda.amp.GradScaler(4)
    with pytest.raises(RuntimeError, match="must follow step"):
        scaler.update()
    scaler.scale([weight.sum()])[0].backward()
    scaler.unscale_(optimizer)
    assert weight.grad.item() == 1
    scaler.step(optimizer)
    with pytest.raises(RuntimeError, match="unscaled already"):
        scaler.step(optimizer)
    scaler.update(new_scale=8)
    restored, disabled = amp.GradScaler(), amp.GradScaler(enabled=False)
    restored.load_state_dict(scaler.state_dict())
    assert (weight.item(), restored.get_scale(), disabled.scale(weight) is weight) == (0, 8, True)
    with pytest.raises(ValueError, match="scale 0"):
        amp.StaticGradScaler(0)
    with pytest.raises(ValueError, match="float64"):
        flow.autocast("cpu", flow.float64)


def test_in_a_graph_scale_does_not_scale_again_and_a_skipped_step_holds_the_schedule():
    def start():
        optimizer = flow.optim.SGD([weight], lr=1)
        graph = nn.Graph.trace(lambda x: scaler.scale(weight * x).backward())
        graph.add_optimizer(optimizer, lr_sch=flow.optim.lr_scheduler.StepLR(optimizer, 1, 0.5))
        return graph

    weight, scaler = nn.Parameter(flow.zeros(())), amp.GradScaler(8)
    with pytest.raises(RuntimeError, match="set_grad_scaler"):
        start()(flow.ones(()))
    graph = start()
    graph.set_grad_scaler(scaler)
    for x in (1.0, flow.inf, 1.0):
        graph(flow.tensor(x))
    assert (weight.item(), graph.state_dict()["System-Train-TrainStep"].item()) == (-1.5, 2)
