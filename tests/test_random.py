import numpy as np
import pytest

import oneflow as flow
from support import as_graph, assert_close

F, init = flow.nn.functional, flow.nn.init
COUNT = 40_000


def draws():
    return [
        flow.rand(5),
        flow.randn(5, dtype=flow.float64),
        flow.randint(-(2**40), 2**40, (5,)),
        flow.randperm(5),
        F.dropout(flow.ones(20)),
        flow.multinomial(flow.ones(9), 4),
    ]


@pytest.mark.parametrize("way", ["op_by_op", "fused", "graph"])
def test_a_seed_gives_the_same_draws_however_they_run(way):
    flow.manual_seed(3)
    expected = draws() + draws()
    flow.manual_seed(3)
    with flow.engine.use_executor("fused" if way == "graph" else way):
        draw = as_graph(draws) if way == "graph" else draws
        for got, want in zip(draw() + draw(), expected, strict=True):
            assert_close(got, want)
    assert not flow.equal(expected[0], expected[6])


def test_a_generator_has_its_own_stream_and_can_go_back():
    generator = flow.Generator().manual_seed(5)
    state, default_state = generator.get_state(), flow.get_rng_state()
    first = flow.rand(3, generator=generator)
    generator.set_state(state)
    assert flow.equal(flow.rand(3, generator=generator), first)
    assert flow.equal(flow.get_rng_state(), default_state)


@pytest.mark.parametrize(
    "draw, mean, std, low, high",
    [
        (lambda: flow.rand(COUNT), 0.5, 12**-0.5, 0, 1),
        (lambda: flow.rand(COUNT, dtype=flow.bfloat16), 0.5, 12**-0.5, 0, 0.999),
        (lambda: flow.rand_like(flow.zeros(COUNT)), 0.5, 12**-0.5, 0, 1),
        (lambda: flow.randn(COUNT), 0, 1, -6, 6),
        (lambda: flow.randn_like(flow.zeros(COUNT).half()), 0, 1, -6, 6),
        (lambda: flow.normal(2, 3, (COUNT,)), 2, 3, -16, 20),
        (lambda: flow.normal(flow.ones(COUNT), 0.5), 1, 0.5, -2, 4),
        (lambda: flow.randint(3, (COUNT,)), 1, (2 / 3) ** 0.5, 0, 2),
        (lambda: flow.bernoulli(flow.full((COUNT,), 0.2)), 0.2, 0.4, 0, 1),
        (lambda: flow.zeros(COUNT).bernoulli_(0.8), 0.8, 0.4, 0, 1),
        (lambda: flow.zeros(COUNT).bernoulli_(flow.tensor([0.8])), 0.8, 0.4, 0, 1),
        (lambda: flow.zeros(COUNT).normal_(2, 3), 2, 3, -16, 20),
        (lambda: F.dropout1d(flow.ones(COUNT, 1, 1), 0.2), 1, 0.5, 0, 1.25),
        (lambda: F.dropout3d(flow.ones(COUNT, 1, 1, 1, 1), 0.2), 1, 0.5, 0, 1.25),
        (lambda: flow.zeros(COUNT).exponential_(2), 0.5, 0.5, 1e-9, 9),
        (lambda: flow.zeros(COUNT).random_(1, 4), 2, (2 / 3) ** 0.5, 1, 3),
        (lambda: flow.randint_like(flow.zeros(COUNT), 3), 1, (2 / 3) ** 0.5, 0, 2),
        (lambda: flow.multinomial(flow.tensor([0.0, 4, 1, 0]), COUNT, True), 1.2, 0.4, 1, 2),
        (lambda: flow.tensor([0.0, 4, 1]).expand(COUNT, 3).multinomial(1), 1.2, 0.4, 1, 2),
        (lambda: F.dropout(flow.ones(COUNT), 0.2), 1, 0.5, 0, 1.25),
        (lambda: init.uniform_(flow.empty(COUNT), -1, 3), 1, 4 * 12**-0.5, -1, 3),
        (lambda: init.trunc_normal_(flow.empty(COUNT), 0, 1, 0, 9), 0.7979, 0.6028, 0, 9),
        (lambda: init.xavier_uniform_(flow.empty(100, 400)), 0, 250**-0.5, -0.11, 0.11),
        (lambda: init.xavier_normal_(flow.empty(100, 400), 2), 0, 2 * 250**-0.5, -1, 1),
        (lambda: init.kaiming_uniform_(flow.empty(100, 50, 8)), 0, 200**-0.5, -0.123, 0.123),
        (lambda: init.kaiming_normal_(flow.empty(100, 50, 8), mode="fan_out"), 0, 0.05, -1, 1),
        (lambda: flow.nn.Linear(400, 100).weight, 0, 0.05 * 3**-0.5, -0.05, 0.05),
        (lambda: flow.nn.Conv2d(25, 100, 4).weight, 0, 0.05 * 3**-0.5, -0.05, 0.05),
        (lambda: flow.nn.Embedding(200, 200).weight, 0, 1, -6, 6),
    ],
)
def test_distributions(draw, mean, std, low, high):
    sample = draw().double().numpy().ravel()
    assert abs(sample.mean() - mean) < 0.03 * std
    assert abs(sample.std() - std) < 0.03 * std
    assert low <= sample.min() <= sample.max() <= high
    assert abs(np.corrcoef(sample[1:], sample[:-1])[0, 1]) < 0.03


def test_randperm_and_multinomial_repeat_nothing():
    for sample in flow.randperm(50), flow.multinomial(flow.rand(50), 50):
        assert sample.tolist() != sorted(sample.tolist()) == list(range(50))


@pytest.mark.parametrize("weights", [[1.0, 0.0], [1.0, -1.0, 1.0], [1.0, 1.0, float("nan")]])
def test_multinomial_refuses_weights_that_it_cannot_draw_from(weights):
    with pytest.raises(RuntimeError, match="at least 2 above zero"):
        flow.multinomial(flow.tensor(weights), 2).tolist()


def test_multinomial_refuses_too_many_samples_at_the_call():
    with pytest.raises(RuntimeError, match=r"5 samples.*\(2, 3\)"):
        flow.multinomial(flow.ones(2, 3), 5)


def test_dropout_masks_its_gradient_and_whole_channels():
    x = flow.ones(8, 8, 2, 2, requires_grad=True)
    y = flow.nn.Dropout2d(0.5)(x)
    y.sum().backward()
    assert x.grad.tolist() == y.tolist()
    assert set(y.sum((2, 3)).flatten().tolist()) == {0, 8}


def test_eye():
    assert init.eye_(flow.ones(2, 3, requires_grad=True)).tolist() == [[1, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize("shape", [(3, 5), (6, 2, 2)])
def test_orthogonal(shape):
    matrix = init.orthogonal_(flow.empty(shape), gain=2).flatten(1).numpy()
    assert_close(np.linalg.svd(matrix, compute_uv=False), [2] * min(matrix.shape))
