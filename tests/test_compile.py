"""`compile` gives eager results, from programs."""

import copy
import pickle

import pytest

import oneflow as flow
from support import Spent, Train, assert_close, assert_same_state, batch, classifier, train_step

nn, compile = flow.nn, flow.compile


def noisy():
    flow.manual_seed(1)
    return nn.Sequential(nn.Linear(6, 8, False), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 3))


def test_training_ends_where_eager_training_does():
    reference, model = noisy(), noisy()
    for each in (reference, compile(model)):
        optimizer = flow.optim.SGD(each.parameters(), 0.1, 0.9)
        flow.manual_seed(2)
        for seed in range(3):
            train_step(each, optimizer, *batch(seed))
    assert_same_state(model, reference)


def test_both_passes_are_programs_from_the_first_call():
    model, (x, _), seed = compile(noisy(), mode="reduce-overhead"), batch(0), flow.ones(8, 3)
    flow.engine.synchronize()
    with Spent() as forward:
        (y := model(x)).tolist()
    with Spent() as backward:
        y.backward(seed)
        flow.engine.synchronize()
    for spent in (forward, backward):
        assert spent.fused_ops > 0 == spent.numpy_ops
    with Spent() as afterwards:
        (y.detach() * 2).tolist()
    assert afterwards.fused_ops == 0


@pytest.mark.slow
@pytest.mark.parametrize("dynamic, is_padded", [(None, True), (False, False)])
def test_changing_shapes(dynamic, is_padded):
    reference = classifier().eval().requires_grad_(False)
    model, inputs = compile(reference, dynamic=dynamic), [flow.randn(n, 6) for n in range(33, 41)]
    expected = [reference(x).tolist() for x in inputs]
    with Spent() as spent:
        for x, y in zip(inputs, expected):
            assert_close(model(x), y)
    assert (spent.padded_launches > 0, spent.numpy_ops) == (is_padded, 0)
    assert (spent.compiles < 5) == is_padded


def test_decorators_and_control_flow():
    @compile
    def halved(x):
        """Halve until small."""
        while x.abs().max() > 1:
            x = x / 2
        return x

    class Holder:
        @compile(fullgraph=False, backend="inductor")
        def twice(self, x):
            return {"value": halved(x) * 2}

    x = flow.tensor([6.0], requires_grad=True)
    Holder().twice(x)["value"].backward()
    assert (x.grad.tolist(), halved(flow.tensor([2.0])).tolist()) == ([0.25], [1])
    assert halved.__doc__ == "Halve until small."


def test_the_wrapper_stands_for_the_original():
    original = noisy()
    original.label = "old"
    model = compile(original)
    assert model._orig_mod is original and (model.label, len(model)) == ("old", 4)
    assert list(model.state_dict()) == [f"_orig_mod.{key}" for key in original.state_dict()]
    model.label = "new"
    assert original.label == "new" and "label" in dir(model)
    del model.label
    assert not hasattr(model, "label")
    assert not model.eval()._orig_mod[2].training and original.train().training == model.training
    assert not compile(original.eval()).training
    for duplicate in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert duplicate._orig_mod is not original
        assert_same_state(duplicate, model)


def test_in_a_graph_and_under_a_transform():
    reference, model, (x, y) = classifier(), classifier(), batch(0)
    assert_close(flow.func.vmap(compile(model))(x), reference(x))
    train_step(reference, flow.optim.SGD(reference.parameters(), 0.1), x, y)
    Train(compile(model), flow.optim.SGD(model.parameters(), 0.1))(x, y)
    assert_same_state(model, reference)


def test_options():
    model = nn.ReLU()
    assert compile(model, disable=True) is model
    with pytest.raises(TypeError, match="always uses XLA"):
        compile(model, backend=print)
    with pytest.raises(RuntimeError, match="'fast'"):
        compile(model, mode="fast")
    with pytest.raises(TypeError, match="not a int"):
        compile(1)
