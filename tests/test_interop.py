"""JAX's functions inside ofjax, and ofjax's modules inside JAX and Flax."""

import copy
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from jax.experimental import pallas as pl

import oneflow as flow
from oneflow.interop import from_jax, from_nnx, load_state, pure, to_jax, to_nnx, wrap
from support import (
    Train,
    assert_close,
    assert_same_state,
    batch,
    classifier,
    run_script,
    train_step,
)

nn, F = flow.nn, flow.nn.functional


def test_arrays_go_both_ways_and_outlive_training():
    image = F.conv2d(flow.rand(1, 2, 3, 4), flow.rand(2, 2, 1, 1))
    for tensor in (image, image[0, 1].t(), image.bfloat16(), image > 0.5):
        for back in (
            from_jax(to_jax(tensor)),
            flow.from_dlpack(jnp.from_dlpack(tensor.contiguous())),
        ):
            assert (back.dtype, back.tolist()) == (tensor.dtype, tensor.tolist())

    model, given = classifier(), jnp.ones(3, jnp.float32)
    model[3].bias.data = from_jax(given)
    optimizer, held = flow.optim.SGD(model.parameters(), lr=0.1), []
    graph = Train(model, optimizer)
    for step in range(4):
        held.append((to_jax(model[0].weight), model[0].weight.tolist()))
        graph(*batch(step))
        train_step(model, optimizer, *batch(step))
    assert all(array.tolist() == values for array, values in held)
    assert given.tolist() == [1, 1, 1]


def test_a_wrapped_function_has_gradients_and_static_arguments(executor):
    noise = jax.random.key(0)

    @wrap
    def moments(x, axis, scale=1):
        jitter = 0 * jax.random.normal(noise, (), x.dtype)
        return {"power": scale * (x**3).sum(axis) + jitter, "top": x.argmax(axis), "name": "cubes"}

    x = flow.tensor([[1.0, 2.0]], requires_grad=True)
    result = moments(x, 1, scale=0.5)
    (slope,) = flow.autograd.grad(result["power"], x, create_graph=True)
    assert (result["power"].dtype, result["top"].tolist(), result["name"]) == (
        x.dtype,
        [1],
        "cubes",
    )
    assert (slope.tolist(), flow.autograd.grad(slope.sum(), x)[0].tolist()) == (
        [[1.5, 6]],
        [[3, 6]],
    )
    assert moments(x, 0, np.float32(2))["power"].tolist() == [2, 16]


def test_a_pallas_kernel_trains_eagerly_and_in_a_graph():
    def times(a, b):
        def kernel(a, b, result):
            result[...] = a[...] * b[...]

        return pl.pallas_call(kernel, jax.ShapeDtypeStruct(a.shape, a.dtype), interpret=True)(a, b)

    square = jax.custom_vjp(lambda x: times(x, x))
    square.defvjp(lambda x: (times(x, x), x), lambda x, grad: (2 * times(x, grad),))

    class Squared(nn.Module):
        def __init__(self, function):
            super().__init__()
            self.inner, self.function = classifier(), function

        def forward(self, x):
            return self.function(self.inner(x))

    models = Squared(flow.square), Squared(wrap(square)), Squared(wrap(square))
    optimizers = [flow.optim.SGD(model.parameters(), lr=0.1) for model in models]
    for model, optimizer in zip(models[:2], optimizers):
        train_step(model, optimizer, *batch(0))
    Train(models[2], optimizers[2])(*batch(0))
    for model in models[1:]:
        assert_same_state(model, models[0])


def convolutional():
    flow.manual_seed(1)
    layers = (
        nn.Unflatten(1, (1, 2, 3)),
        nn.Conv2d(1, 2, 2, bias=False),
        nn.BatchNorm2d(2),
        nn.ReLU(inplace=True),
    )
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(4, 3))


@pytest.mark.parametrize(
    "ours, theirs",
    [
        (lambda params: flow.optim.SGD(params, 0.1, 0.9), optax.sgd(0.1, 0.9)),
        (lambda params: flow.optim.Adam(params, 0.01), optax.adam(0.01)),
    ],
    ids=["SGD", "Adam"],
)
def test_a_scan_with_optax_ends_where_an_eager_loop_does(ours, theirs):
    reference, model = convolutional(), convolutional()
    optimizer, batches = ours(reference.parameters()), [batch(seed) for seed in range(5)]
    for x, y in batches:
        train_step(reference, optimizer, x, y)

    apply, state = pure(model)

    def loss(params, buffers, x, y):
        logits, new = apply({"params": params, "buffers": buffers}, None, x)
        return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean(), new["buffers"]

    def step(carry, data):
        params, buffers, moments = carry
        grads, buffers = jax.grad(loss, has_aux=True)(params, buffers, *data)
        updates, moments = theirs.update(grads, moments)
        return (optax.apply_updates(params, updates), buffers, moments), None

    start = state["params"], state["buffers"], theirs.init(state["params"])
    data = [np.stack([part.numpy() for part in parts]) for parts in zip(*batches)]
    (params, buffers, _), _ = jax.jit(lambda: jax.lax.scan(step, start, data))()
    load_state(model, {"params": params, "buffers": buffers})
    assert_same_state(model, reference)


class Tricky(nn.Module):
    """All that JAX would differentiate otherwise, and a cache."""

    class Reverse(flow.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, grad: -grad)

    def __init__(self):
        super().__init__()
        self.weight, self.frozen = nn.Parameter(flow.rand(3)), nn.Parameter(flow.rand(3), False)
        self.constant, self.cache = flow.rand(3) * 2, None

    def forward(self, x, *, power=1):
        if self.cache is None:
            self.cache = flow.ones(3) * 3
        y = x.relu_() * self.weight * self.weight.detach() * self.frozen * self.constant
        if y.requires_grad:
            y.register_hook(lambda grad: grad * 5)
        return {
            "y": flow.utils.checkpoint.checkpoint(
                flow.sin, self.Reverse.apply(y**power * self.cache)
            ),
            "n": None,
        }


def test_gradients_under_vmap_are_the_tapes():
    model, rows = Tricky(), flow.randn(4, 3)
    apply, state = pure(model)

    def total(state, x):
        return apply(state, None, x, power=2)[0]["y"].sum()

    of_state, of_x = jax.jit(jax.vmap(jax.grad(total, (0, 1)), (None, 0)))(state, rows.numpy())
    assert model.cache is None
    for i, row in enumerate(rows):
        row = row.clone().requires_grad_()
        expected = flow.autograd.grad(model(row.clone(), power=2)["y"].sum(), [model.weight, row])
        assert_close(of_state["params"]["weight"][i], expected[0], 1e-4)
        assert_close(of_x[i], expected[1], 1e-4)
    assert not of_state["params"]["frozen"].any()


def test_dropout_follows_the_key_and_the_mode_at_the_time():
    model, x = nn.Dropout(), np.ones(64, "f4")
    apply, state = pure(model)
    in_eval, _ = pure(model.eval())
    first, again, other = (
        apply(state, key, x)[0].tolist()
        for key in (jax.random.key(0), jax.random.PRNGKey(0), jax.random.key(1))
    )
    assert first == again != other
    assert jax.grad(lambda x: apply(state, jax.random.key(0), x)[0].sum())(x).tolist() == first
    assert in_eval(state, None, x)[0].tolist() == x.tolist()
    with pytest.raises(ValueError, match="pass a key"):
        apply(state, None, x)


def test_a_bad_index_raises_and_under_jit_gives_nan():
    apply, state = pure(nn.Embedding(3, 2))
    with pytest.raises(IndexError, match="id 3"):
        apply(state, None, np.array([3]))
    assert jnp.isnan(jax.jit(apply)(state, None, np.array([3]))[0]).all()
    assert_close(jax.jit(apply)(state, None, np.array([2]))[0], state["params"]["weight"][2:])


def test_what_cannot_be_pure_is_refused():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.calls = flow.zeros(())

        def forward(self, x):
            return x * self.calls.add_(1)

    apply, state = pure(Counting())
    with pytest.raises(RuntimeError, match="register_buffer"):
        apply(state, None, np.ones(1, "f4"))
    with pytest.raises(
        ValueError,
        match=r"params\['weight'\] is \(3,\) and should be \(1, 2\).*'bias'\] is missing",
    ):
        load_state(nn.Linear(2, 1), {"params": {"weight": np.ones(3)}})
    with pytest.raises(TypeError, match="pure"):
        jax.jit(from_jax)(1.0)


def test_a_module_trains_in_flax():
    reference, model = convolutional(), convolutional()
    optimizer, converted = flow.optim.SGD(reference.parameters(), 0.1), to_nnx(model)
    theirs = nnx.Optimizer(converted, optax.sgd(0.1), wrt=nnx.Param)

    @nnx.jit
    def step(converted, theirs, x, y):
        grads = nnx.grad(lambda m: optax.softmax_cross_entropy_with_integer_labels(m(x), y).mean())
        theirs.update(converted, grads(converted))

    for seed in range(3):
        train_step(reference, optimizer, *batch(seed))
        step(converted, theirs, *map(to_jax, batch(seed)))
    load_state(model, converted.state())
    assert_same_state(model, reference)
    converted.eval()
    assert_close(converted(to_jax(batch(0)[0])), reference.eval()(batch(0)[0]))


@pytest.mark.parametrize("in_graph", [False, True])
@pytest.mark.slow
def test_a_flax_module_trains_here(in_graph):
    rngs = nnx.Rngs(0)
    source = nnx.Sequential(
        nnx.Linear(6, 3, use_bias=False, rngs=rngs),
        nnx.BatchNorm(3, rngs=rngs),
        nnx.Dropout(0.3, rngs=rngs),
    )
    model, theirs = from_nnx(source), nnx.Optimizer(source, optax.sgd(0.1), wrt=nnx.Param)
    optimizer = flow.optim.SGD(model.parameters(), 0.1)
    step = Train(model, optimizer) if in_graph else lambda x, y: train_step(model, optimizer, x, y)

    @nnx.jit
    def their_step(source, theirs, x, y):
        grads = nnx.grad(lambda m: optax.softmax_cross_entropy_with_integer_labels(m(x), y).mean())
        theirs.update(source, grads(source))

    for seed in range(3):
        step(*batch(seed))
        their_step(source, theirs, *map(to_jax, batch(seed)))
    assert_close(model.state_dict()["layers.0.kernel"], source.layers[0].kernel[...])
    source.eval()
    assert_close(copy.deepcopy(model).eval()(batch(0)[0]), source(to_jax(batch(0)[0])))


def test_without_flax_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "flax.nnx", None)
    for convert in (to_nnx, from_nnx):
        with pytest.raises(ImportError, match="pip install flax"):
            convert(nn.Linear(1, 1))


def test_a_parameter_behind_a_closure_is_refused():
    model = nn.Linear(2, 1)
    model.forward = lambda x, inner=model.forward: inner(x)
    apply, state = pure(model)
    for call in (lambda x: apply(state, None, x), to_nnx(model)):
        with pytest.raises(RuntimeError, match="'weight' through a closure"):
            call(np.ones(2, "f4"))


def test_a_normalised_weight_follows_the_state():
    model, x = nn.utils.weight_norm(nn.Linear(2, 1, bias=False)), flow.ones(2)
    expected = 2 * model(x)
    apply, state = pure(model)
    state["params"]["weight_g"] *= 2
    assert_close(apply(state, None, x)[0], expected)


class Curved(nn.Module):
    """It has second derivatives, which differ from those of its arithmetic."""

    class Tripled(flow.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, grad: 3 * grad)

    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(3, 4), nn.LayerNorm(4)

    def forward(self, x):
        y = F.gelu(self.norm(self.linear(x)))
        return (self.Tripled.apply(y).sin() * y.detach() ** 2).sum()


@pytest.mark.parametrize(
    "outer, inner",
    [
        (jax.jacfwd, jax.grad),
        pytest.param(jax.jacrev, jax.grad, marks=pytest.mark.slow),
        pytest.param(jax.jacfwd, jax.jacfwd, marks=pytest.mark.slow),
        pytest.param(jax.jacrev, jax.jacfwd, marks=pytest.mark.slow),
    ],
)
def test_second_derivatives_in_either_mode_are_the_tapes(outer, inner):
    model, x = Curved(), flow.randn(3)
    apply, state = pure(model)
    found = jax.jit(outer(inner(lambda x: apply(state, None, x)[0])))(x.numpy())
    assert_close(found, flow.autograd.hessian(model, x), 1e-4)


def test_forward_mode_moves_parameters_and_inputs_and_repeats_the_draws():
    model, x = nn.Sequential(nn.Dropout(), Curved()), flow.randn(5, 3).numpy()
    apply, state = pure(model)

    def value(params, x):
        return apply(state | {"params": params}, jax.random.key(1), x)[0]

    point = state["params"], x
    direction = jax.tree.map(jnp.cos, point)
    result, slope = jax.jvp(value, point, direction)
    products = jax.tree.map(jnp.vdot, jax.grad(value, (0, 1))(*point), direction)
    assert_close(result, value(*point))
    assert_close(slope, sum(jax.tree.leaves(products)), 1e-4)


def test_a_hook_that_is_not_linear_holds_in_reverse_mode():
    class Clipped(nn.Module):
        def forward(self, x):
            x.register_hook(lambda grad: grad.clamp(-1, 1))
            return (x * x).sum()

    apply, state = pure(Clipped())
    slope = jax.grad(lambda x: apply(state, None, x)[0])(np.array([0.25, 4], "f4"))
    assert slope.tolist() == [0.5, 1]


@pytest.mark.slow
def test_a_hugging_face_model_goes_into_jax_and_through_export(tmp_path):
    script = f"""
        import jax, numpy as np, oneflow as flow, oneflow.mock_torch as mock
        mock.enable()
        import transformers
        transformers.logging.set_verbosity_error()
        flow.manual_seed(0)
        config = transformers.GPT2Config(vocab_size=9, n_embd=8, n_layer=1, n_head=2)
        model = transformers.GPT2LMHeadModel(config).eval()
        ids, mask = flow.randint(9, (3, 5)), flow.ones(3, 5).tril(2).long()
        expected = model(ids, attention_mask=mask, labels=ids)
        expected.loss.backward()

        apply, state = flow.interop.pure(model)
        def loss(params):
            given = state | dict(params=params)
            return apply(given, None, ids, attention_mask=mask, labels=ids)[0].loss
        slope = jax.jit(jax.grad(loss))(state["params"])["transformer.wte.weight"]
        print(np.allclose(slope, model.lm_head.weight.grad.numpy(), atol=1e-5))

        class Logits(flow.nn.Graph):
            def build(self, ids, mask):
                return model(ids, attention_mask=mask).logits
        graph = Logits()
        graph(ids[:2, :4], mask[:2, :4])
        axes = dict(enumerate([flow.serialization.Dim("n", 4), flow.serialization.Dim("t", 12, 2)]))
        flow.save(graph, {str(tmp_path)!r}, dynamic_shapes=[axes, axes])
        print(flow.allclose(flow.load({str(tmp_path)!r})(ids, mask), expected.logits, atol=1e-5))
    """
    assert run_script(script).split() == ["True", "True"]
