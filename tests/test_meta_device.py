"""Tensors with shapes and no elements."""

import copy

import pytest

import oneflow as flow
from support import Spent, classifier

nn = flow.nn


def test_a_huge_model_runs_both_ways_and_computes_nothing():
    with Spent() as spent:
        table = nn.Embedding(10**7, 10**4, device="meta")
        model = nn.Sequential(table, nn.Linear(10**4, 10**6, device="meta"), nn.Dropout())
        result = model(flow.randint(5, (3, 7), device="meta"))
        nn.functional.cross_entropy(result[:, 0], flow.tensor([1, 2, 3]).to("meta")).backward()
        flow.optim.Adam(model.parameters()).step()
        model.zero_grad()
        flow.engine.synchronize()
    assert (result.shape, result.is_meta, table.weight.grad.is_meta) == ((3, 7, 10**6), True, True)
    assert spent.numpy_ops == spent.launches == 0


@pytest.mark.parametrize(
    "read",
    [
        flow.Tensor.numpy,
        flow.Tensor.tolist,
        flow.Tensor.cpu,
        flow.nonzero,
        lambda x: bool(x[0]),
        lambda x: flow.ones(2).copy_(x),
        lambda x: x.requires_grad_().cpu(),
    ],
)
def test_its_elements_cannot_be_had(read):
    with pytest.raises(RuntimeError, match="meta"):
        read(flow.ones(2, device="meta"))
    assert (flow.ones(2) + 1).tolist() == [2, 2]


def test_it_prints_and_does_not_mix():
    x = flow.zeros_like(flow.ones(2), device=flow.device("meta"))
    assert repr(x) == "tensor(..., device='meta:0', size=(2,), dtype=oneflow.float32)"
    with pytest.raises(RuntimeError, match="same device"):
        x + flow.ones(2)


def test_a_model_is_made_real_later():
    model = copy.deepcopy(classifier().to("meta")).to_empty(device="cpu")
    model.load_state_dict(classifier().state_dict())
    assert model(flow.ones(1, 6)).tolist() == classifier()(flow.ones(1, 6)).tolist()


def test_a_real_state_is_not_loaded_into_nothing():
    layer = nn.Linear(2, 2, device="meta")
    assert nn.init.orthogonal_(layer.weight).is_meta
    with pytest.raises(RuntimeError, match="weight is on the meta device: call to_empty"):
        layer.load_state_dict(nn.Linear(2, 2).state_dict())
