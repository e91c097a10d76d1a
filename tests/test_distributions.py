import pytest
import torch

import oneflow as flow
from oneflow.distributions import Bernoulli, Categorical, Distribution, Normal, Uniform
from support import as_graph, assert_close

COUNT = 20_000


@pytest.mark.parametrize("make", [Bernoulli, lambda p: Normal(p, p), lambda p: Uniform(-1, p)])
def test_draws_have_the_stated_moments_and_no_history(make):
    distribution = make(flow.tensor([0.2, 0.7], dtype=flow.float64, requires_grad=True))
    draws = distribution.sample((COUNT,))
    assert (draws.shape, draws.dtype, draws.requires_grad) == ((COUNT, 2), flow.float64, False)
    assert_close(draws.mean(0), distribution.mean, 0.02)
    assert_close(draws.var(0), distribution.variance, 0.02)
    assert distribution.sample().shape == distribution.batch_shape == (2,)


def test_classes_are_drawn_in_proportion():
    distribution = Categorical(flow.tensor([[[1.0, 0, 3]], [[2, 2, 0]]]))
    draws = distribution.sample((COUNT // 2, 2))
    assert (draws.shape, draws.dtype) == ((COUNT // 2, 2, 2, 1), flow.int64)
    shares = (draws.unsqueeze(-1) == flow.arange(3)).float().mean((0, 1))
    assert_close(shares, distribution.probs, 0.02)
    assert Categorical(logits=flow.zeros(3)).sample().shape == ()


@pytest.mark.parametrize("kind", [Normal, Uniform])
def test_rsample_passes_gradients(kind):
    first, second = flow.zeros(3, requires_grad=True), flow.ones(3, requires_grad=True)
    draw = kind(first, second).rsample()
    draw.sum().backward()
    assert_close(first.grad, flow.ones(3) if kind is Normal else 1 - draw)
    assert_close(second.grad, draw)


def test_a_graph_draws_what_eager_code_draws():
    def draw(logits):
        return Categorical(logits=logits).sample((4,)) + Normal(logits[0], 1).sample((4,))

    graph, results = as_graph(draw), []
    for function in (draw, graph):
        flow.manual_seed(0)
        results.append(flow.stack([function(flow.zeros(5)) for _ in range(2)]))
    assert_close(*results)


def test_a_distribution_follows_a_parameter_that_is_trained():
    loc = flow.nn.Parameter(flow.zeros(2))
    distribution, optimizer = Normal(loc, 1), flow.optim.SGD([loc], lr=0.5)
    for _ in range(3):
        optimizer.zero_grad()
        (-distribution.log_prob(flow.tensor(8.0))).sum().backward()
        optimizer.step()
    assert_close(loc, [7, 7])


def test_validation_can_be_turned_off(monkeypatch):
    with pytest.raises(ValueError, match="scale above zero"):
        Normal(0, -1).sample().item()
    monkeypatch.setattr(Distribution, "_validate_args", True)  # To be put back afterwards.
    Distribution.set_default_validate_args(False)
    assert Normal(0, -1).entropy().isnan().item()


def test_a_subclass_needs_only_rsample():
    class Ones(Distribution):
        def rsample(self, sample_shape=()):
            return flow.ones(self._extended_shape(sample_shape))

    assert Ones((2,), (3,)).sample_n(4).shape == (4, 2, 3)
    with pytest.raises(NotImplementedError):
        Ones().perplexity()


@pytest.mark.parametrize("form", ["covariance_matrix", "precision_matrix", "scale_tril"])
def test_normal_vectors_are_pytorchs(form):
    def run(lib):
        loc = lib.tensor([[1.0, -1.0], [0.0, 2.0], [3.0, 3.0]], requires_grad=True)
        matrix = lib.tensor([[2.0, float(form != "scale_tril")], [1.0, 3.0]], requires_grad=True)
        normal = lib.distributions.MultivariateNormal(loc, **{form: matrix})
        scores = normal.log_prob(lib.arange(4.0).reshape(2, 1, 2))
        grads = lib.autograd.grad(scores.sum(), [loc, matrix])
        return normal, [scores, normal.entropy(), normal.variance, normal.precision_matrix, *grads]

    normal, results = run(flow)
    for got, wanted in zip(results, run(torch)[1], strict=True):
        assert_close(got, wanted.detach().numpy(), 1e-5)
    draws = (normal.sample((COUNT,)) - normal.mean)[:, 0]
    assert_close(draws.T @ draws / COUNT, normal.covariance_matrix[0], 0.2)
