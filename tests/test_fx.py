"""Symbolic tracing."""

import math
import operator

import pytest

import oneflow as flow
from oneflow import cat
from support import assert_close

nn, F, fx = flow.nn, flow.nn.functional, flow.fx


def shuffled(x, groups):
    count, channels, height, width = x.shape
    return flow.transpose(x.view(count, groups, channels // groups, height, width), 1, 2)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2), nn.ReLU(inplace=True))
        self.scale, self.activation = nn.Parameter(flow.tensor(2.0)), F.gelu
        self.register_buffer("offset", flow.tensor(0.5))

    def forward(self, x):
        out = self.layers(x)
        out += self.scale * self.activation(x) - self.offset
        return out


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks, self.head = nn.ModuleList([Block(), Block()]), nn.Linear(36, 3)

    def features(self, x):
        return cat([block(x) for block in self.blocks], 1)

    def forward(self, x, shift=1):
        x = flow.flatten(shuffled(self.features(x), 2), 1)
        return {"logits": self.head(x)[:, : x.size(0)] / math.sqrt(x.shape[1]) + shift}


def test_the_traced_model_computes_and_trains_the_same():
    model, x = Net(), flow.randn(2, 2, 3, 3)
    traced = fx.symbolic_trace(model)
    assert_close(traced(x, shift=3)["logits"], model(x, 3)["logits"])
    traced(x)["logits"].sum().backward()
    assert all(parameter.grad is not None for parameter in model.parameters())
    assert traced.state_dict().keys() == model.state_dict().keys()
    calls = [(node.op, node.target) for node in traced.graph.nodes]
    assert {("call_module", "blocks.1.layers.0"), ("get_attr", "blocks.0.offset")} < set(calls)
    assert {("call_function", flow.cat), ("call_function", operator.iadd)} < set(calls)
    assert_close(nn.Graph.trace(traced)(x)["logits"], model(x)["logits"])


def test_a_graph_can_be_edited():
    traced = fx.symbolic_trace(nn.Sequential(nn.Identity(), nn.ReLU()))
    _, first, relu, _ = traced.graph.nodes
    with pytest.raises(RuntimeError, match="it is used by"):
        traced.graph.erase_node(relu)
    with traced.graph.inserting_after(relu):
        relu.replace_all_uses_with(traced.graph.call_function(flow.neg, (first,)))
    traced.graph.erase_node(relu)
    traced.recompile()
    assert traced(flow.tensor([-1.0, 2.0])).tolist() == [1, -2]
    assert str(traced.graph).splitlines()[2].split()[:3] == ["call_function", "neg", "neg"]


def test_what_a_trace_would_get_wrong_is_refused():
    def branching(x, flag):
        return x if flag else -x

    with pytest.raises(fx.TraceError, match="flag has no value"):
        fx.symbolic_trace(branching)
    with pytest.raises(ValueError, match="traced with flag=False, but got True"):
        fx.symbolic_trace(branching, {"flag": False})(1, True)
    with pytest.raises(fx.TraceError, match="random numbers"):
        fx.symbolic_trace(lambda x: x + flow.rand(3))
    with pytest.raises(fx.TraceError, match="no_grad"):
        fx.symbolic_trace(_frozen)
    with pytest.raises(fx.TraceError, match="through out="):
        fx.symbolic_trace(lambda x: flow.add(x, x, out=flow.zeros(2)))
    with pytest.raises(fx.TraceError, match="Make that module a leaf"):
        fx.symbolic_trace(nn.Linear(2, 2))


def _frozen(x):
    with flow.no_grad():
        return -x


def test_parameters_and_hooks_stay_live_and_constants_do_not():
    class Penalized(nn.Linear):
        def forward(self, x):
            x = x * (factor := flow.ones(1))
            factor += 1
            return x * factor + sum(parameter.sum() for parameter in self.parameters())

    model = Penalized(1, 1)
    model.register_forward_hook(lambda module, args, result: -result)
    traced = fx.symbolic_trace(model)
    for parameter in model.parameters():
        nn.init.constant_(parameter, 5)
    assert traced(flow.ones(1)).tolist() == [-12]
