"""`func`'s transforms, beside PyTorch's."""

import copy
import gc
import weakref

import jax
import numpy as np
import pytest
import torch

import oneflow as flow
from ofjax.core import trees
from support import (
    Spent,
    Train,
    as_graph,
    assert_close,
    assert_same_state,
    batch,
    classifier,
    train_step,
)

nn, func = flow.nn, flow.func


def normal(lib, *shape, requires_grad=False):
    """The same numbers in either library."""
    data = np.random.default_rng(sum(shape) + len(shape)).standard_normal(shape)
    return lib.tensor(data.astype("f4"), requires_grad=requires_grad)


def network(lib, *middle, seed=0):
    layers = lib.nn.Conv2d(1, 2, 2), *middle, lib.nn.Tanh(), lib.nn.Flatten(), lib.nn.Linear(8, 3)
    model, rng = lib.nn.Sequential(*layers), np.random.default_rng(seed)
    for parameter in model.parameters():
        parameter.data = lib.tensor(rng.standard_normal(tuple(parameter.shape), "f4") / 2)
    return model


def nested_dims(lib, f):
    def function(pair, scale, *, shift):
        return {"sum": pair["a"] * scale + pair["b"][0] + shift, "rest": (pair["a"].sum(), scale)}

    in_dims, out_dims = ({"a": -1, "b": [None]}, None), {"sum": 1, "rest": (0, None)}
    pair = {"a": normal(lib, 2, 3), "b": [normal(lib, 2)]}
    return f.vmap(function, in_dims, out_dims)(pair, normal(lib, 1), shift=1.5)


def chunks(lib, f):
    x, w = normal(lib, 5, 3, requires_grad=True), normal(lib, 3, requires_grad=True)
    y = f.vmap(lambda row: (row * w).sin(), out_dims=1, chunk_size=2)(x)
    return y, lib.autograd.grad(y.square().sum(), [x, w])


def shared_result(lib, f):
    w = normal(lib, 2, requires_grad=True)
    y = f.vmap(lambda row: w * w)(normal(lib, 3, 1))
    return y, lib.autograd.grad((y * normal(lib, 3, 2)).sum(), w)


def no_examples(lib, f):
    return f.vmap(lambda row: row * 2, out_dims=(1,))(lib.zeros(0, 3))


def closed_over_tensors_that_depend_on_each_other(lib, f):
    w, x = normal(lib, 3, requires_grad=True), normal(lib, 2, 4, 3, requires_grad=True)
    h = w.sin()
    h.register_hook(lambda grad: grad * 2)
    y = f.vmap(lambda rows: f.vmap(lambda row: (row * h + w[1] * rows[0]).sin())(rows))(x)
    first = lib.autograd.grad(y.square().sum(), [w, x], create_graph=True)
    return y, first, lib.autograd.grad(first[0].square().sum() + first[1].cos().sum(), [w, x])


def reading_what_is_shared(lib, f):
    limit, mask = lib.tensor(2.0), lib.tensor([True, False, True])
    return f.vmap(lambda row: row[mask] * (limit + 1).item() if mask.any() else row)(
        normal(lib, 2, 3)
    )


def writes(lib, f):
    x, calls, holder = normal(lib, 2, 3), lib.zeros(()), lib.nn.Module()
    holder.scale = lib.ones(())

    def function(column):
        calls.add_(1)
        holder.scale = holder.scale * 3
        return column.mul_(2) + 1

    return f.vmap(function, 1)(x), x, calls, holder.scale


def writes_on_and_off_the_tape(lib, f):
    x, w = normal(lib, 2, 3, requires_grad=True), normal(lib, 3, requires_grad=True)
    y = x * 1
    f.vmap(lambda row: row.add_(w * w))(y)
    f.vmap(lambda row: row.detach().mul_(2))(w)
    return y, w, lib.autograd.grad(y.square().sum(), x)


def a_module_and_its_backward_pass(lib, f):
    model = network(lib)
    y = f.vmap(model)(normal(lib, 4, 2, 1, 3, 3))
    y.square().sum().backward()
    return y, [parameter.grad for parameter in model.parameters()]


def per_sample_gradients(lib, f):
    model = network(lib)

    def loss(parameters, x, y):
        logits = f.functional_call(model, parameters, x[None])
        return lib.nn.functional.cross_entropy(logits, y[None])

    parameters = {name: p.detach() for name, p in model.named_parameters()}
    samples = normal(lib, 4, 1, 3, 3), lib.tensor([0, 2, 1, 2])
    return f.vmap(f.grad_and_value(loss), (None, 0, 0))(parameters, *samples)


def an_ensemble_with_running_statistics(lib, f):
    models = [network(lib, lib.nn.BatchNorm2d(2), seed=seed) for seed in range(3)]
    state, base = f.stack_module_state(models), copy.deepcopy(models[0]).to("meta")
    x = normal(lib, 4, 1, 3, 3)
    y = f.vmap(lambda *state: f.functional_call(base, state, (x,), strict=True))(*state)
    y.square().sum().backward()
    return y, state, state[0]["4.weight"].grad, models[0][1].running_mean


def a_step_that_is_differentiated(lib, f):
    model, x = network(lib), normal(lib, 2, 1, 3, 3)
    parameters = dict(model.named_parameters())

    def loss(parameters):
        return f.functional_call(model, parameters, x).square().mean()

    slopes = f.grad(loss)(parameters)
    loss({name: p - 0.1 * slopes[name] for name, p in parameters.items()}).backward()
    return slopes, [parameter.grad for parameter in model.parameters()]


def grad_with_aux_and_reads(lib, f):
    def function(x, unused, power, y):
        z = x**power if x.sum() > -100 else x
        return (z * y["a"]).sum(), {"z": z}

    arguments = normal(lib, 3), normal(lib, 2), 2, {"a": normal(lib, 1)}
    return f.grad(function, (-1, 0, 1), has_aux=True)(*arguments)


def detach_and_no_grad(lib, f):
    def function(x):
        with lib.no_grad():
            constant = x**2
        return (x * x.detach() * constant).sum()

    x = normal(lib, 2, 3, requires_grad=True)
    with lib.no_grad():
        quiet = f.vmap(f.grad(function))(x)
    return quiet, lib.autograd.grad(f.vmap(function)(x).sum(), x)


def grad_inside_grad_keeps_them_apart(lib, f):
    def inner(x):
        return x * f.grad(lambda y: x * y + y * y)(x)

    return f.grad(inner)(lib.tensor(3.0)), f.grad(lambda x: f.vmap(inner)(x).sum())(normal(lib, 2))


def products(lib, f):
    def function(x, y):
        return {"a": x.sin() * y, "b": x.detach() @ x}, x * 2

    x, y = normal(lib, 3), normal(lib, 1)
    result, pull, aux = f.vjp(function, x, y, has_aux=True)
    vector = {"a": x.cos(), "b": y[0]}
    forward = f.jvp(function, (x, y), (x.cos(), y.exp()), has_aux=True)
    return result, aux, pull(vector), pull(vector), forward


def complex_products(lib, f):
    z = lib.view_as_complex(normal(lib, 3, 2))
    return f.jvp(lambda z: z * z.conj() * z, (z,), (z * z,)), f.vjp(lib.exp, z)[1](z * z)


def jacobians(lib, f):
    def function(x, y):
        return (x.outer(y["a"]).tanh(), x.sum() * y["b"]), x + 1

    arguments = normal(lib, 3), {"a": normal(lib, 2), "b": lib.tensor(2.0)}
    by_rows = f.jacrev(function, (0, 1), has_aux=True, chunk_size=4)(*arguments)
    return by_rows, f.jacfwd(function, (0, 1), has_aux=True)(*arguments)


def second_derivatives(lib, f):
    def function(x):
        return f.vmap(lambda each: each.sin() * x.detach().sum())(x).softmax(0)[0]

    x, orders = normal(lib, 3), [(a, b) for a in (f.jacrev, f.jacfwd) for b in (f.jacrev, f.jacfwd)]
    along = f.jvp(f.grad(function), (x,), (x.cos(),))
    return along, f.vmap(f.hessian(function))(x.outer(x)), [a(b(function))(x) for a, b in orders]


def jacobians_that_train_a_module(lib, f):
    model, x = network(lib), normal(lib, 1, 1, 3, 3)
    total = f.jacrev(model)(x).square().sum() + f.jacfwd(model)(x).sin().sum()
    return total, lib.autograd.grad(total, model[0].weight)


def a_function_with_its_own_derivatives(lib, f):
    class Cube(lib.autograd.Function):
        generate_vmap_rule = True

        @staticmethod
        def forward(x, scale=2.0):
            return scale * x**3

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(inputs[0])
            ctx.save_for_forward(output)

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.saved_tensors[0].sin(), None

        @staticmethod
        def jvp(ctx, tangent, _):
            return tangent * ctx.saved_tensors[0]

    x = normal(lib, 2, 3, requires_grad=True)
    outer = lib.autograd.grad(f.vmap(Cube.apply)(x).sum(), x)
    total = f.vmap(f.hessian(lambda row: Cube.apply(row).square().sum()))(x.detach())
    return outer, total, f.jacrev(Cube.apply)(x[0]), f.jacfwd(Cube.apply)(x[0])


def tied_weights(lib, f):
    model = lib.nn.Sequential(lib.nn.Linear(2, 2, bias=False), lib.nn.Linear(2, 2, bias=False))
    model[0].weight.data = lib.eye(2) * 3
    model[1].weight = model[0].weight
    given, x = {"1.weight": normal(lib, 2, 2)}, normal(lib, 2)
    tied = f.functional_call(model, given, x, strict=True)
    return tied, f.functional_call(model, given, x, tie_weights=False), model(x)


def a_buffer_that_is_assigned(lib, f):
    class Counting(lib.nn.Module):
        def forward(self, *, step):
            self.count = self.count + step
            return self.count * self.plain

    model = Counting()
    model.register_buffer("count", lib.zeros(()))
    model.plain = lib.ones(())
    given = {"count": lib.tensor(5.0), "plain": lib.tensor(2.0)}
    return f.functional_call(model, given, kwargs={"step": 1}), given, model.count, model.plain


def assert_same_tree(ours, theirs):
    ours, theirs = dict(trees.leaves(ours)), dict(trees.leaves(theirs))
    assert list(ours) == list(theirs)
    for path, expected in theirs.items():
        assert (path, ours[path].requires_grad) == (path, expected.requires_grad)
        assert_close(ours[path], expected, 2e-4)


@pytest.mark.parametrize(
    "program",
    [
        nested_dims,
        chunks,
        shared_result,
        no_examples,
        closed_over_tensors_that_depend_on_each_other,
        reading_what_is_shared,
        writes,
        writes_on_and_off_the_tape,
        a_module_and_its_backward_pass,
        per_sample_gradients,
        an_ensemble_with_running_statistics,
        a_step_that_is_differentiated,
        grad_with_aux_and_reads,
        detach_and_no_grad,
        grad_inside_grad_keeps_them_apart,
        products,
        complex_products,
        jacobians,
        pytest.param(second_derivatives, marks=pytest.mark.slow),
        pytest.param(jacobians_that_train_a_module, marks=pytest.mark.slow),
        a_function_with_its_own_derivatives,
        tied_weights,
        a_buffer_that_is_assigned,
    ],
)
@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_matches_pytorch(program):
    assert_same_tree(program(flow, func), program(torch, torch.func))


def test_every_executor_gives_the_same(executor):
    assert_same_tree(per_sample_gradients(flow, func), per_sample_gradients(torch, torch.func))


def mask(padding, count, length):
    def is_seen(example, query, key):
        return (key <= query) & padding[example, key]

    for in_dims in [(None, None, 0), (None, 0, None), (0, None, None)]:
        is_seen = func.vmap(is_seen, in_dims)
    return is_seen(flow.arange(count), flow.arange(length), flow.arange(length))


def test_nested_maps_index_a_closed_over_tensor():
    padding = flow.tensor([[True, True, False], [False, True, True]])
    expected = flow.ones(3, 3).tril().bool() & padding[:, None]
    assert mask(padding, 2, 3).tolist() == expected.tolist()
    assert as_graph(lambda x: mask(x, 2, 3))(padding).tolist() == expected.tolist()
    for call in (mask, as_graph(mask)):
        with pytest.raises(IndexError, match="Index 3 is out of bounds"):
            call(padding, 2, 4).tolist()


def test_a_bad_index_leaves_the_gradient_as_it_was():
    table = nn.Embedding(3, 2)
    table.weight.grad = flow.ones(3, 2)
    with pytest.raises(IndexError, match="7"):
        func.vmap(table)(flow.tensor([[0], [7]])).backward(flow.ones(2, 1, 2))
        flow.engine.synchronize()
    assert table.weight.grad.tolist() == [[1, 1]] * 3


def per_sample_norms(model, x):
    def loss(parameters, row):
        return func.functional_call(model, parameters, row).square().sum()

    slopes = func.vmap(func.grad(loss), (None, 0))(dict(model.named_parameters()), x)
    return slopes["0.weight"].square().sum((1, 2))


def test_a_graph_sees_the_current_parameters():
    model, x = classifier(), flow.randn(4, 6)
    graph = as_graph(lambda x: per_sample_norms(model, x), model=model)
    for _ in range(2):
        assert_close(graph(x), per_sample_norms(model, x), 1e-4)
        model[3].weight.detach().mul_(2)


class RowByRow(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = classifier()

    def forward(self, x):
        slopes = func.vmap(func.grad(lambda row: self.inner(row).logsumexp(0)))(x)
        return func.vmap(self.inner)(x + slopes)


@pytest.mark.slow
def test_a_module_that_uses_them_trains_in_a_graph_and_in_jax():
    reference, model, (x, y) = RowByRow(), RowByRow(), batch(0)
    apply, state = flow.interop.pure(model)
    slope = jax.grad(lambda x: apply(state, None, x)[0].sum())(x.numpy())
    assert_close(slope, func.grad(lambda x: reference(x).sum())(x), 1e-4)
    train_step(reference, flow.optim.SGD(reference.parameters(), 0.1), x, y)
    Train(model, flow.optim.SGD(model.parameters(), 0.1))(x, y)
    assert_same_state(model, reference)


def test_checkpointing_inside_and_around_them():
    checkpoint, x = flow.utils.checkpoint.checkpoint, flow.randn(2, 3)

    def row(x):
        return x.softmax(-1).cumsum(-1)

    expected = func.jacrev(row)(x)
    inside, around = (
        func.vmap(lambda r: checkpoint(row, r)),
        lambda x: checkpoint(func.vmap(row), x),
    )
    for function in (inside, around, lambda x: checkpoint(row, x)):
        assert_close(func.jacrev(function, chunk_size=4)(x), expected)
        assert_close(func.jacfwd(function)(x), expected)


def test_a_loop_traces_and_compiles_once():
    model = classifier()

    def step(scale):
        return func.vmap(lambda x: per_sample_norms(model, x * scale))(flow.randn(2, 4, 6)).tolist()

    with flow.engine.use_executor("fused"):
        step(0.5), step(1.5)
        with Spent() as spent:
            assert step(2.5) != step(3.5)
    assert (spent.traces, spent.compiles) == (0, 0)


@pytest.mark.parametrize("in_graph", [False, True])
def test_randomness(in_graph):
    def draws(x, outer, inner, chunk_size=None):
        rows = func.vmap(lambda each: each + flow.rand(2), randomness=inner, chunk_size=chunk_size)
        return func.vmap(rows, randomness=outer)(x)

    x = flow.zeros(3, 4)
    for outer, inner, count in [
        ("same", "same", 2),
        ("different", "same", 6),
        ("same", "different", 8),
        ("different", "different", 24),
    ]:
        call = as_graph(draws) if in_graph else draws
        flow.manual_seed(0)
        whole, later = call(x, outer, inner).tolist(), call(x, outer, inner).tolist()
        flow.manual_seed(0)
        assert (len(np.unique(whole)), call(x, outer, inner, 3).tolist()) == (count, whole)
        assert later != whole


def test_a_cache_that_is_filled_inside_stays_usable():
    weight, cache = flow.tensor([1.0, 2.0], requires_grad=True), []

    def function(row):
        cache.extend([weight * weight, row * 2])
        return row * cache[0]

    func.vmap(function)(flow.ones(3, 2))
    assert flow.autograd.grad(cache[0].sum(), weight)[0].tolist() == [2, 4]
    with pytest.raises(RuntimeError, match="no value outside"):
        cache[1].tolist()


def test_nothing_is_left_for_the_collector():
    gc.disable()
    try:
        x = flow.randn(4, 3, requires_grad=True)
        value = weakref.ref(x._storage.value)
        func.vmap(lambda row, i: row.sin()[i])(x, flow.tensor([0, 1, 2, 0])).sum().backward()
        flow.engine.synchronize()
        del x
        assert value() is None
    finally:
        gc.enable()


WEIGHT = flow.ones(3, requires_grad=True)


class Opaque(flow.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 2)
    backward = staticmethod(lambda ctx, grad: flow.tensor(grad.numpy() * 2))


@pytest.mark.parametrize(
    "call, error, pattern",
    [
        (lambda x: func.vmap(lambda r: r.sum().item())(x), RuntimeError, "cannot read values"),
        (lambda x: func.vmap(lambda r: r[r > 0])(x), RuntimeError, "cannot read values"),
        (lambda x: func.vmap(nn.Dropout())(x), RuntimeError, "randomness="),
        (lambda x: func.vmap(flow.sin, randomness="any"), RuntimeError, "'any'"),
        (lambda x: func.vmap(flow.sin, chunk_size=0), ValueError, "chunk_size"),
        (lambda x: func.vmap(flow.add)(x, x.t()), ValueError, r"\[2, 3\]"),
        (lambda x: func.vmap(flow.add)(x, 1), ValueError, "type int"),
        (lambda x: func.vmap(flow.sin, 2)(x), ValueError, r"2 for a tensor of shape \(2, 3\)"),
        (lambda x: func.vmap(flow.sin, (0, 0))(x), ValueError, r"not nested.*\[1\]"),
        (lambda x: func.vmap(flow.add, (0,))(x, x), ValueError, r"not nested.*\[1\]"),
        (lambda x: func.vmap(flow.sin, None)(x), ValueError, "to map over"),
        (lambda x: func.vmap(flow.sin, out_dims=None)(x), ValueError, "differs among"),
        (lambda x: func.vmap(lambda r: 1)(x), ValueError, "must return tensors"),
        (lambda x: func.vmap(x[0].copy_)(x), RuntimeError, "all of them share"),
        (lambda x: func.vmap(nn.BatchNorm1d(1))(x[..., None]), RuntimeError, r"eval\(\)"),
        (lambda x: func.vmap(lambda r: (r @ WEIGHT).backward())(x), RuntimeError, "func.grad"),
        (lambda x: func.grad(flow.sin)(x), RuntimeError, r"scalar.*\(2, 3\)"),
        (lambda x: func.grad(flow.sum)(x.long()), RuntimeError, "floating"),
        (lambda x: func.grad(flow.sum)(1.0), RuntimeError, "not float"),
        (lambda x: func.grad(flow.sum, 1)(x), RuntimeError, "argnums"),
        (lambda x: func.grad(flow.sum, (0, -1))(x), RuntimeError, "twice"),
        (lambda x: func.grad(flow.sum, has_aux=True)(x), RuntimeError, "a pair"),
        (lambda x: func.vjp(flow.sin, x)[1](x[0]), RuntimeError, r"\(2, 3\).*\(3,\)"),
        (lambda x: func.jvp(flow.sin, x, x), RuntimeError, "tuple"),
        (lambda x: func.jvp(flow.ones_like, (x,), (x,), strict=True), RuntimeError, "independent"),
        (lambda x: func.jvp(Opaque.apply, (x,), (x,)), RuntimeError, "Opaque.jvp"),
        (lambda x: func.jacrev(flow.fft.fft)(x), RuntimeError, "must be real"),
        (lambda x: func.functional_call(nn.ReLU(), ({"a": x}, {"a": x})), ValueError, "'a'"),
        (lambda x: func.functional_call(nn.PReLU(), {}, x, strict=True), RuntimeError, "'weight'"),
        (lambda x: func.stack_module_state([nn.ReLU(), nn.ReLU().eval()]), RuntimeError, "eval"),
    ],
)
def test_refusals(call, error, pattern):
    x = flow.randn(2, 3)
    with pytest.raises(error, match=pattern):
        call(x)
    assert func.vmap(flow.sum)(x).shape == (2,)


def test_tied_names_need_one_tensor_and_a_failed_call_restores_the_module():
    layer = nn.Linear(2, 2)
    model, weight, x = nn.Sequential(layer, layer), layer.weight, flow.ones(2, 2)
    with pytest.raises(ValueError, match="are tied"):
        func.functional_call(model, {"0.weight": x, "1.weight": x + 1}, x)
    with pytest.raises(RuntimeError, match="features"):
        func.functional_call(model, {"0.weight": x, "0.extra": x}, flow.ones(3))
    assert layer.weight is weight and not hasattr(layer, "extra")
