import threading

import pytest
import torch

import oneflow as flow
from ofjax.core.dispatch.dispatcher import value_of
from support import Spent, assert_close


def leaf(*values):
    return flow.tensor(values, dtype=flow.float32, requires_grad=True)


def writes_through_views(lib, x):
    y = x * 1
    row, column = y[0], y[:, 1]
    row.mul_(3)
    column += x[1]
    y.t()[0].zero_()
    return (row * column).sum() + y.sum()


def fills_a_plain_tensor(lib, x):
    out = lib.zeros(3, 2)
    last = out[2]
    for i in range(3):
        out[i] = x[i % 2] * (i + 1)
    return (last * last).sum() + out.sum()


def uses_a_view_as_a_leaf(lib, x):
    flat = x.detach().view(-1).requires_grad_()
    (slope,) = lib.autograd.grad((flat[1:] ** 2).sum(), flat)
    return (slope * x.view(-1)).sum()


def asks_for_the_gradient_of_a_view(lib, x):
    flat = (x * x).view(-1)
    (slope,) = lib.autograd.grad(flat[::2].exp().sum(), flat, create_graph=True)
    return slope.sum()


def takes_three_derivatives(lib, x):
    y = (x @ x).softmax(0).pow(2).sum()
    for _ in range(2):
        y = lib.autograd.grad(y, x, create_graph=True)[0].pow(2).sum()
    return y


def accumulates_with_create_graph(lib, x):
    w = lib.ones(2, 2, requires_grad=True)
    for _ in range(2):
        (w * w * x).sum().backward(create_graph=True)
    x.grad = None
    return (w.grad * x).sum()


@pytest.mark.filterwarnings("ignore:Using backward")
@pytest.mark.parametrize(
    "program",
    [
        writes_through_views,
        fills_a_plain_tensor,
        uses_a_view_as_a_leaf,
        asks_for_the_gradient_of_a_view,
        takes_three_derivatives,
        accumulates_with_create_graph,
    ],
)
def test_programs_match_pytorch(program, executor):
    def run(lib):
        x = lib.tensor([[0.1, 0.7], [-0.4, 0.9]], requires_grad=True)
        result = program(lib, x)
        result.backward()
        return [result.item(), *x.grad.flatten().tolist()]

    assert_close(run(flow), run(torch))


def test_a_later_write_cannot_spoil_a_gradient():
    w = leaf(1, 2, 3)
    hidden = w * 2
    loss = (hidden * hidden).sum()
    hidden.add_(10)
    w.data.zero_()
    loss.backward()
    assert w.grad.tolist() == [8, 16, 24]


def test_backward_redoes_no_matmul_after_a_cut():
    w = flow.ones(3, 3, requires_grad=True)
    result = (w @ w).softmax(1)
    node = result.grad_fn
    assert node.saved[1] == [value_of(result)]
    assert node.edges[0][0].saved[1] == [value_of(w)] * 2
    result.tolist()
    with flow.engine.use_executor("numpy"), Spent() as spent:
        result.backward(flow.tensor([[1.0] * 3] * 3))
        w.grad.tolist()
    assert spent.numpy_ops == 3  # Two backward ops, and the sum of the two gradients for w.


def test_gradients_add_up_in_one_tensor_that_shares_nothing():
    a, b, seed = leaf(1), leaf(1), flow.ones(1)
    (a + b).backward(seed)
    first = a.grad
    a.clone().backward(seed)
    assert a.grad is first
    assert (a.grad.item(), b.grad.item(), seed.item()) == (2, 1, 1)


def test_retain_grad_follows_an_in_place_op_and_does_not_double_a_leaf():
    w = leaf(-1, 2)
    hidden = w * 3
    w.retain_grad()
    hidden.retain_grad()
    (hidden.relu_() * 5).sum().backward()
    assert (w.grad.tolist(), hidden.grad.tolist()) == ([0, 15], [5, 5])


def test_hooks_run_in_order_on_the_whole_gradient_and_can_be_removed():
    a, b = leaf(1), leaf(1)
    a.register_hook(lambda grad: grad.mul_(10))
    with a.register_hook(lambda grad: grad + 1):
        (a.clone() + a + b).sum().backward()
    assert (a.grad.item(), b.grad.item()) == (21, 1)
    assert flow.autograd.grad(a * 2, a)[0].item() == 20


def test_a_failed_backward_changes_no_gradient():
    a, b = leaf(1), leaf(1)
    a.register_hook(lambda grad: flow.ones(2))
    with pytest.raises(RuntimeError, match=r"hook on a tensor of shape \(1,\)"):
        (a * b).sum().backward()
    assert (a.grad, b.grad, flow.is_grad_enabled()) == (None, None, True)


def test_grad_frees_only_what_it_walked_and_reports_unused_inputs():
    x, unused = leaf(2), leaf(0)
    hidden = x * x
    assert flow.autograd.grad(hidden * 3, [hidden, unused], allow_unused=True)[1] is None
    with pytest.raises(RuntimeError, match=r"inputs at \[0\]"):
        flow.autograd.grad(hidden, unused)
    hidden.backward()
    assert x.grad.item() == 4


def test_a_parameter_may_be_overwritten_outside_no_grad():
    layer = flow.nn.Linear(1, 2)
    layer.weight.uniform_(3, 3)
    layer.state_dict()["bias"].copy_(layer.weight[:, 0] * 2)
    layer.bias[:1].normal_(1, 0)
    assert (layer.bias.tolist(), layer.bias.is_leaf, layer.bias.requires_grad) == (
        [1, 6],
        True,
        True,
    )


def twice(x):
    loss = (x * x).sum()
    loss.backward()
    loss.backward()


@pytest.mark.parametrize(
    "mistake, message",
    [
        (twice, "retain_graph=True"),
        (lambda x: (x * 2).backward(), r"shape \(2,\)"),
        (lambda x: (x * 2).backward(flow.ones(3)), r"\(2,\).*\(3,\)"),
        (lambda x: x.detach().sum().backward(), "does not require grad"),
        (lambda x: flow.no_grad()((x * 1).narrow)(0, 0, 1).mul_(3), "made under no_grad"),
        (lambda x: x.add_(1), "a leaf Tensor"),
        (lambda x: x[0].zero_(), "view of a leaf"),
        (lambda x: x.long().requires_grad_(), "floating point"),
        (lambda x: (x * 2).requires_grad_(False), "only on a leaf"),
        (lambda x: setattr(x, "grad", flow.ones(3)), r"float32\[3\]"),
    ],
)
def test_mistakes(mistake, message):
    x = leaf(1, 2)
    with pytest.raises(RuntimeError, match=message):
        mistake(x)
    assert x.tolist() == [1, 2]


def test_grad_modes():
    x = leaf(1)

    @flow.no_grad()
    def generate():
        yield x * 2

    @flow.set_grad_enabled(False)
    def decorated():
        with flow.enable_grad():
            inner = x * 2
        return inner.requires_grad, x.view(1).requires_grad

    assert [(y.requires_grad, flow.is_grad_enabled()) for y in generate()] == [(False, True)]
    assert decorated() == (True, False)
    seen = []
    with flow.inference_mode():
        thread = threading.Thread(target=lambda: seen.append(flow.is_grad_enabled()))
        thread.start()
        thread.join()
        seen.append(flow.is_grad_enabled())
    flow.set_grad_enabled(False)
    seen.append(flow.is_grad_enabled())
    flow.set_grad_enabled(True)
    assert seen == [True, False, False]


def test_a_long_chain_needs_no_recursion():
    x = y = leaf(1)
    for _ in range(5000):
        y = y + 1
    y.backward()
    assert (y.item(), x.grad.item()) == (5001, 1)


class ScaledExp(flow.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale):
        y, rank = (x * scale).exp(), x * 0
        ctx.scale = scale
        ctx.save_for_backward(y, None)
        ctx.mark_non_differentiable(rank)
        return y, rank, x + 1, "label"

    @staticmethod
    def backward(ctx, grad, _, shifted_grad):
        assert ctx.needs_input_grad == (True, False)
        return grad * ctx.saved_tensors[0] * ctx.scale + shifted_grad, None


def test_a_function_takes_numbers_and_has_second_derivatives_through_its_saved_output():
    x = leaf(0)
    y, rank, _, label = ScaledExp.apply(x, 3)
    assert (rank.requires_grad, label, y.grad_fn.name()) == (False, "label", "ScaledExp_backward")
    (slope,) = flow.autograd.grad(y, x, create_graph=True)
    slope.backward()
    assert (slope.item(), x.grad.item()) == (3, 9)
    with pytest.raises(RuntimeError, match="second time"):
        y.backward()


def test_a_function_that_returns_its_saved_input_has_its_second_derivative():
    class Passes(flow.autograd.Function):
        forward = staticmethod(lambda ctx, x: ctx.save_for_backward(x) or x)
        backward = staticmethod(lambda ctx, grad: grad * ctx.saved_tensors[0])

    x = leaf(1, 2)
    flow.autograd.grad(Passes.apply(x).sum(), x, create_graph=True)[0].sum().backward()
    assert x.grad.tolist() == [1, 1]


def test_a_function_may_work_in_place():
    class Double(flow.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            return x.mul_(2)

        @staticmethod
        def backward(ctx, grad):
            return grad * 2

    x = leaf(1, 1)
    y = x * 1
    Double.apply(y[:1])
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([2, 1], [2, 1])


@pytest.mark.parametrize(
    "grads, message",
    [((), "returned 0 gradients"), (flow.tensor([1.0] * 3), r"Bad_backward.*\(3,\)")],
)
def test_a_function_that_returns_the_wrong_gradients(grads, message):
    class Bad(flow.autograd.Function):
        forward = staticmethod(lambda ctx, x: x)
        backward = staticmethod(lambda ctx, grad: grads)

    with pytest.raises(RuntimeError, match=message):
        Bad.apply(leaf(1, 2)).sum().backward()


def test_saved_tensors_pass_through_the_hooks(executor):
    class Square(flow.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return 2 * ctx.saved_tensors[0] * grad

    def gradients():
        y = Square.apply(flow.nn.functional.conv1d(x, weight).relu())
        return [grad.tolist() for grad in flow.autograd.grad(y.sum(), [x, weight])]

    x, weight = flow.rand(1, 2, 3, requires_grad=True), flow.rand(2, 2, 2, requires_grad=True)
    shelf, expected = [], gradients()

    def pack(tensor):
        shelf.append(tensor.tolist())
        return len(shelf) - 1

    with flow.autograd.graph.saved_tensors_hooks(pack, lambda place: flow.tensor(shelf[place])):
        found = gradients()
    assert shelf[:2] == [x.tolist(), weight.tolist()]
    for got, want in zip(found, expected):
        assert_close(got, want)
    with (
        flow.autograd.graph.saved_tensors_hooks(pack, lambda _: flow.ones(9)),
        pytest.raises(RuntimeError, match=r"unpack hook.*float32\[9\]"),
    ):
        gradients()


def test_a_batch_of_gradients():
    x = flow.tensor([1.0, 2.0], requires_grad=True)
    (jacobian,) = flow.autograd.grad(x * x, x, flow.eye(2), is_grads_batched=True)
    assert jacobian.tolist() == [[2, 0], [0, 4]]


def test_a_complex_scalar_starts_from_a_gradient_of_one():
    z = flow.tensor(1 + 1j, requires_grad=True)
    (z * (2 + 3j)).backward()
    assert z.grad.item() == 2 - 3j
