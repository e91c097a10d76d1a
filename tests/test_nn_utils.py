"""Normalised and pruned weights as state: in Graphs, in copies, and under misuse."""

import copy
import pickle
from functools import partial

import pytest

import oneflow as flow
from oneflow.nn import utils
from oneflow.nn.utils import parametrizations, parametrize, prune
from support import Train, as_graph, assert_close, assert_same_state, batch, train_step

nn = flow.nn

WRAPPERS = [
    utils.weight_norm,
    utils.spectral_norm,
    partial(prune.random_unstructured, name="weight", amount=0.5),
]


def wrapped(wrap):
    flow.manual_seed(1)
    return wrap(nn.Linear(6, 3))


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.slow
def test_a_graph_trains_as_eager_code_does(wrap):
    eager, graphed = wrapped(wrap), wrapped(wrap)
    optimizer = flow.optim.SGD(eager.parameters(), lr=0.1)
    graph = Train(graphed, flow.optim.SGD(graphed.parameters(), lr=0.1), pieces=2)
    for seed in range(3):
        x, y = batch(seed)
        graph(x, y)
        for half in (slice(4), slice(4, 8)):
            (nn.functional.cross_entropy(eager(x[half]), y[half]) / 2).backward()
        optimizer.step()
        optimizer.zero_grad()
    assert_same_state(eager, graphed)
    assert_close(train_step(graphed, optimizer, x, y), train_step(eager, optimizer, x, y))


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_computes_its_own_weight(wrap, duplicate):
    model, (x, _) = wrapped(wrap).eval(), batch(0)
    with flow.no_grad():
        expected = model(x)
    other = duplicate(model)
    for parameter in model.parameters():
        nn.init.zeros_(parameter)
    assert_close(other(x), expected)
    other(x).sum().backward()
    assert all(parameter.grad is not None for parameter in other.parameters())


def test_a_graph_follows_each_round_of_pruning():
    model, (x, _) = nn.Linear(6, 3), batch(0)
    graph = as_graph(model, model=model)
    graph(x)
    for _ in range(2):
        prune.l1_unstructured(model, "weight", 5)
        assert_close(graph(x), model(x))


def test_spectral_norm_can_be_initialised_and_finds_the_largest_singular_value():
    model = utils.spectral_norm(nn.Linear(2, 2, bias=False), n_power_iterations=10)
    model.weight.copy_(flow.tensor([[4.0, 0], [0, 1]]))
    assert_close(model(flow.ones(2)), [1, 0.25])
    assert utils.spectral_norm(nn.ConvTranspose1d(2, 5, 1)).weight_u.shape == (5,)


def test_a_recurrent_layer_sees_a_normalised_weight():
    model = utils.weight_norm(nn.RNN(2, 3), "weight_hh_l0")
    model(flow.randn(2, 2))[0].sum().backward()
    assert model.weight_hh_l0_g.grad.any()


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_a_weight_is_normalised_only_once(wrap):
    with pytest.raises(RuntimeError, match="already"):
        utils.weight_norm(wrapped(wrap))


def test_random_pruning_takes_from_what_is_left_and_keeps_the_parameter():
    model = nn.Linear(8, 4)
    weight = model.weight
    prune.random_structured(model, "weight", 0.25, dim=1)
    assert sorted(model.weight_mask.sum(0).tolist()) == [0] * 2 + [4] * 6
    prune.random_unstructured(model, "weight", 0.5)
    (container,) = model._forward_pre_hooks.values()
    assert list(map(type, container)) == [prune.RandomStructured, prune.RandomUnstructured]
    assert prune.is_pruned(nn.Sequential(model))
    assert prune.remove(model, "weight").weight is weight
    assert (weight != 0).sum().item() == 12 and not prune.is_pruned(model)


def test_a_failed_pruning_changes_nothing():
    model = nn.Linear(2, 2)
    for _ in range(2):
        before = list(model.state_dict()), prune.is_pruned(model)
        with pytest.raises(ValueError, match="amount=5"):
            prune.l1_unstructured(model, "weight", 5)
        assert (list(model.state_dict()), prune.is_pruned(model)) == before
        prune.identity(model, "weight")


def test_a_pruning_method_of_ones_own():
    class Alternate(prune.BasePruningMethod):
        PRUNING_TYPE = "unstructured"

        def compute_mask(self, t, default_mask):
            mask = default_mask.clone()
            mask.view(-1)[::2] = 0
            return mask

    model = nn.Linear(1, 4)
    for _ in range(2):
        Alternate.apply(model, "bias")
    assert model.bias_mask.tolist() == [0, 0, 0, 1]
    assert Alternate().prune(flow.tensor([5.0, 6.0])).tolist() == [0, 6]


def test_skip_init_draws_nothing():
    state = flow.get_rng_state()
    model = utils.skip_init(nn.Linear, 3, 2, dtype=flow.float64)
    assert model.weight.dtype is flow.float64 and model.weight.requires_grad
    assert not model.weight.any() and flow.equal(flow.get_rng_state(), state)
    with pytest.raises(RuntimeError, match="takes device"):
        utils.skip_init(nn.ReLU)


class Doubled(nn.Module):
    def forward(self, x):
        return 2 * x

    def right_inverse(self, x):
        return x / 2


def test_a_parametrized_tensor_is_computed_assigned_and_made_plain_again():
    layer = nn.Linear(1, 1)
    weight, before = layer.weight, layer.weight.item()
    parametrize.register_parametrization(layer, "weight", Doubled())
    assert layer.parametrizations.weight.original is weight and layer.weight.item() == before
    layer.weight = flow.tensor([[6.0]])
    assert weight.item() == 3 and parametrize.is_parametrized(layer, "weight")
    with parametrize.cached():
        assert layer.weight is layer.weight
    parametrize.register_parametrization(layer, "weight", nn.Hardtanh(0, 5))
    with pytest.raises(NotImplementedError, match="Hardtanh has no right_inverse"):
        layer.weight = flow.ones(1, 1)
    parametrize.remove_parametrizations(layer, "weight")
    assert layer.weight is weight and weight.item() == 5
    assert list(layer.state_dict()) == ["bias", "weight"]


def test_a_parametrization_that_changes_the_shape_is_refused():
    layer = nn.Linear(2, 2)
    with pytest.raises(ValueError, match=r"shape \(4,\)"):
        parametrize.register_parametrization(layer, "weight", nn.Flatten(0))
    assert list(layer.state_dict()) == ["weight", "bias"]


@pytest.mark.parametrize("name", ["weight_norm", "spectral_norm", "orthogonal"])
def test_parametrizations_train_alike_in_a_graph_and_in_a_pickled_copy(name):
    layer = wrapped(getattr(parametrizations, name))
    twin, x = pickle.loads(pickle.dumps(layer)), flow.randn(4, 6)
    graph = Train(twin, flow.optim.SGD(twin.parameters(), lr=0.1))
    optimizer = flow.optim.SGD(layer.parameters(), lr=0.1)
    for step in range(2):
        assert_close(graph(*batch(step)), train_step(layer, optimizer, *batch(step)))
    assert_close(twin(x), layer(x))


def test_the_weight_norm_parametrization_loads_the_older_layout():
    older, layer = wrapped(utils.weight_norm), parametrizations.weight_norm(nn.Linear(6, 3))
    layer.load_state_dict(older.state_dict())
    assert_close(layer.weight, older.weight)


@pytest.mark.parametrize("transpose", [False, True])
def test_a_fused_convolution_gives_what_the_pair_does(transpose):
    conv, norm = (nn.ConvTranspose1d if transpose else nn.Conv1d)(2, 3, 2), nn.BatchNorm1d(3)
    for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        nn.init.uniform_(tensor, 0.5, 2)
    x = flow.randn(2, 2, 4)
    assert_close(utils.fuse_conv_bn_eval(conv.eval(), norm.eval(), transpose)(x), norm(conv(x)))
