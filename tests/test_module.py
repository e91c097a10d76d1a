import copy
import pickle

import numpy as np
import pytest
import torch

import oneflow as flow
from support import assert_close, assert_same_state, state_of

nn = flow.nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(2, 2)
        self.rest = nn.Sequential(nn.BatchNorm1d(2), nn.Linear(2, 2, bias=False))
        self.rest[1].weight = self.first.weight
        self.register_buffer("scratch", flow.zeros(1), persistent=False)

    def forward(self, x):
        return self.rest(self.first(x))


def test_traversal_lists_what_is_shared_once_and_the_state_dict_twice():
    net = Net()
    names = ["first.weight", "first.bias", "rest.0.weight", "rest.0.bias"]
    statistics = ["rest.0.running_mean", "rest.0.running_var", "rest.0.num_batches_tracked"]
    assert [name for name, _ in net.named_parameters()] == names
    assert [name for name, _ in net.named_buffers("net")] == [
        f"net.{n}" for n in ["scratch", *statistics]
    ]
    assert [name for name, _ in net.named_modules()] == ["", "first", "rest", "rest.0", "rest.1"]
    assert list(net.state_dict()) == [*names, *statistics, "rest.1.weight"]
    assert net.state_dict()["first.bias"] is net.get_parameter("first.bias") is net.first.bias
    assert net.to_empty(device="cpu").get_buffer("rest.0.running_var").tolist() == [0, 0]
    visited = []
    net.apply(lambda module: visited.append(type(module).__name__))
    assert visited == ["Linear", "BatchNorm1d", "Linear", "Sequential", "Net"]


def test_attributes_move_between_kinds_and_mistakes_are_refused():
    net = Net()
    net.scratch = flow.ones(1)
    net.first.bias = None
    del net.rest
    assert list(net.state_dict()) == ["first.weight"]
    assert [buffer.item() for buffer in net.buffers()] == [1]
    with pytest.raises(TypeError, match="'weight' must be a Parameter"):
        net.first.weight = flow.ones(2, 2)
    with pytest.raises(KeyError, match="already exists"):
        net.register_buffer("first", flow.ones(1))
    with pytest.raises(AttributeError, match="'Net' object has no attribute 'rest'"):
        net.get_submodule("rest.0")


def test_loading_takes_arrays_and_reports_keys():
    net, source = Net(), Net()
    state = {name: np.array(tensor) for name, tensor in source.state_dict().items()}
    del state["rest.0.num_batches_tracked"]
    assert net.load_state_dict(state) == ([], [])
    assert state_of(net) == state_of(source)
    del state["first.bias"]
    state |= {"rest.7.weight": 0, "first.extra": 0, "scratch": 0}
    missing, unexpected = net.load_state_dict(state, strict=False)
    assert (missing, set(unexpected)) == (
        ["first.bias"],
        {"rest.7.weight", "first.extra", "scratch"},
    )


@pytest.mark.parametrize(
    "change, message",
    [
        ({"rest.0.bias": flow.tensor([0.0] * 3)}, r"rest.0.bias.*\(3,\).*\(2,\)"),
        ({"rest.0.bias": [0, 0]}, "not list"),
        ({"other": 1}, 'Unexpected key.*"other"'),
    ],
)
def test_a_failed_load_changes_nothing(change, message):
    net = Net()
    before = state_of(net)
    with pytest.raises(RuntimeError, match=message):
        net.load_state_dict(Net().state_dict() | change)
    assert state_of(net) == before


def test_state_dict_hooks():
    layer = nn.Linear(1, 1, bias=False)
    layer.register_state_dict_pre_hook(lambda module, *_: module.weight.data.fill_(2))
    layer._register_state_dict_hook(lambda module, state, *_: {"w": state["weight"] * 2})
    layer._register_load_state_dict_pre_hook(lambda state, *_: state.update(weight=state.pop("w")))
    layer.load_state_dict(layer.state_dict())
    assert layer.weight.item() == 4


def test_conversion_keeps_the_parameters_their_ties_and_their_gradients():
    net = Net()
    optimizer = flow.optim.SGD(net.parameters(), lr=1)
    net(flow.randn(4, 2)).square().sum().backward()
    expected = net.first.weight - net.first.weight.grad
    net.double()
    optimizer.step()
    assert net.rest[1].weight.dtype is net.rest[0].running_var.dtype is flow.float64
    assert net.rest[0].num_batches_tracked.dtype is flow.int64
    assert_close(net.rest[1].weight, expected)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_keeps_ties_and_trains_apart(duplicate):
    net = Net()
    twin, before = duplicate(net), state_of(net)
    assert state_of(twin) == before
    assert twin.first.weight is twin.rest[1].weight
    twin(flow.randn(4, 2))[0, 0].backward()
    flow.optim.SGD(twin.parameters(), lr=1).step()
    assert state_of(net) == before != state_of(twin)


def test_forward_hooks_replace_arguments_and_results_until_removed():
    layer = nn.Identity()
    before = layer.register_forward_pre_hook(lambda module, args: args[0] * 2)
    layer.register_forward_hook(lambda module, args, result: result + args[0] + 1)
    assert layer(flow.tensor(1)).item() == 5
    before.remove()
    assert layer(flow.tensor(1)).item() == 3


@pytest.mark.parametrize("input_requires_grad", [True, False])
def test_backward_hooks_see_and_replace_gradients(input_requires_grad):
    layer, seen = nn.Linear(1, 1), []
    nn.init.constant_(layer.weight, 3)

    def hook(module, input_grads, output_grads):
        seen.append([None if g is None else g.item() for g in (*input_grads, *output_grads)])
        return tuple(None if grad is None else -grad for grad in input_grads)

    layer.register_full_backward_hook(hook)
    x = flow.ones(1, requires_grad=input_requires_grad)
    (layer(x) * 2).backward()
    assert seen == [[6 if input_requires_grad else None, 2]]
    assert layer.weight.grad.item() == 2
    assert x.grad is None or x.grad.item() == -6


def test_list_containers():
    a, b, c = nn.ReLU(), nn.Tanh(), nn.Sigmoid()
    layers = nn.ModuleList([a, a])
    layers.insert(1, b)
    layers += [c]
    del layers[0]
    assert (list(layers), list(layers._modules), layers[-1]) == ([b, a, c], ["0", "1", "2"], c)
    assert list(nn.Sequential(a, b, c)[1:].append(a)) == [b, c, a]
    assert list(nn.Sequential({"act": a})._modules) == ["act"]
    assert list(nn.ParameterList([flow.ones(1)]).state_dict()) == ["0"]
    with pytest.raises(IndexError, match="index 3"):
        layers[3]
    with pytest.raises(TypeError, match="must be a Module"):
        nn.Sequential([a, b])


def test_dict_containers():
    heads = nn.ModuleDict({"b": nn.Linear(1, 1, bias=False)})
    heads["a"] = nn.ParameterDict({"scale": nn.Parameter(flow.ones(1))})
    assert list(heads.state_dict()) == ["b.weight", "a.scale"]
    heads.pop("b")
    assert ("b" in heads, list(heads.keys()), heads["a"]["scale"].item()) == (False, ["a"], 1)


def test_repr():
    block = nn.Sequential(nn.Conv2d(2, 3, 3, padding=1, bias=False), nn.Sequential(nn.ReLU(True)))
    assert repr(block) == (
        "Sequential(\n"
        "  (0): Conv2d(2, 3, kernel_size=(3, 3), stride=(1, 1), padding=(1, 1), bias=False)\n"
        "  (1): Sequential(\n    (0): ReLU(inplace=True)\n  )\n)"
    )


IMAGE, SEQUENCE, VOLUME = (3, 4, 6, 6), (3, 4, 6), (2, 4, 4, 4, 4)
LAYERS = [
    (lambda nn: nn.Linear(6, 2), IMAGE),
    (lambda nn: nn.Flatten(2), IMAGE),
    (lambda nn: nn.Conv1d(4, 2, 2, padding="same", padding_mode="circular"), SEQUENCE),
    (lambda nn: nn.Conv2d(4, 6, (3, 2), 2, (1, 0), 2, 2, padding_mode="reflect"), IMAGE),
    (lambda nn: nn.Conv3d(4, 2, 2, bias=False), VOLUME),
    (lambda nn: nn.BatchNorm1d(4, momentum=None), SEQUENCE),
    (lambda nn: nn.BatchNorm2d(4, 0.1, 0.3, affine=False), IMAGE),
    (lambda nn: nn.BatchNorm3d(4, track_running_stats=False), VOLUME),
    (lambda nn: nn.LayerNorm((4, 6), bias=False), SEQUENCE),
    (lambda nn: nn.LayerNorm(6, 0.1, elementwise_affine=False), SEQUENCE),
    (lambda nn: nn.GroupNorm(2, 4, affine=False), IMAGE),
    (
        lambda nn: nn.Sequential(nn.MaxPool1d(3, 2, 1), nn.AvgPool1d(2), nn.AdaptiveAvgPool1d(2)),
        SEQUENCE,
    ),
    (lambda nn: nn.Sequential(nn.MaxPool2d(3, 2, ceil_mode=True), nn.AdaptiveAvgPool2d(2)), IMAGE),
    (lambda nn: nn.AvgPool2d(3, 2, 1, count_include_pad=False), IMAGE),
    (
        lambda nn: nn.Sequential(nn.MaxPool3d(2, 1), nn.AvgPool3d(2, 1), nn.AdaptiveAvgPool3d(1)),
        VOLUME,
    ),
    (lambda nn: nn.Sequential(nn.PReLU(4, 0.1), nn.LeakyReLU(0.3), nn.ELU(2), nn.SiLU()), IMAGE),
    (
        lambda nn: nn.Sequential(nn.GELU("tanh"), nn.Mish(), nn.Hardswish(), nn.Hardtanh(0, 0.3)),
        IMAGE,
    ),
    (
        lambda nn: nn.Sequential(nn.ReLU6(), nn.Softplus(2), nn.Hardsigmoid(), nn.LogSigmoid()),
        IMAGE,
    ),
    (lambda nn: nn.Sequential(nn.Tanh(), nn.Sigmoid(), nn.Softmax(2), nn.LogSoftmax(0)), IMAGE),
    (lambda nn: nn.Upsample(None, 1.5, "bicubic", True), IMAGE),
    (lambda nn: nn.ConvTranspose1d(4, 2, 3, bias=False, dilation=2), SEQUENCE),
    (lambda nn: nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, 2), IMAGE),
    (lambda nn: nn.ConvTranspose3d(4, 1, 2, 2), VOLUME),
    (lambda nn: nn.RMSNorm((4, 6), 0.1), SEQUENCE),
    (lambda nn: nn.Dropout(1.0), IMAGE),
]


@pytest.mark.parametrize("make, shape", LAYERS)
def test_layers_match_pytorch_in_training_and_evaluation(make, shape):
    ours, theirs = make(nn), make(torch.nn)
    theirs.load_state_dict({k: torch.tensor(v.numpy()) for k, v in ours.state_dict().items()})
    rng = np.random.default_rng(0)
    for training in (True, True, False):
        x = rng.standard_normal(shape, "f4")
        assert_close(ours.train(training)(flow.tensor(x)), theirs.train(training)(torch.tensor(x)))
    assert_same_state(ours, theirs)


@pytest.mark.parametrize(
    "make, takes_labels",
    [
        (lambda nn, w: nn.CrossEntropyLoss(w, ignore_index=1, label_smoothing=0.1), True),
        (lambda nn, w: nn.NLLLoss(w, ignore_index=2, reduction="sum"), True),
        (lambda nn, w: nn.MSELoss(reduction="none"), False),
        (lambda nn, w: nn.L1Loss(reduction="sum"), False),
        (lambda nn, w: nn.SmoothL1Loss(beta=0.2), False),
        (lambda nn, w: nn.BCELoss(w), False),
        (lambda nn, w: nn.BCEWithLogitsLoss(w, pos_weight=w * 2), False),
    ],
)
def test_loss_layers_match_pytorch(make, takes_labels):
    x, target = np.random.default_rng(0).random((2, 4, 3), "f4")
    target = np.array([0, 1, 2, 0]) if takes_labels else target
    ours, theirs = (
        make(lib.nn, lib.tensor([1.0, 2.0, 3.0]))(lib.tensor(x), lib.tensor(target))
        for lib in (flow, torch)
    )
    assert_close(ours, theirs)


def test_layers_that_pytorch_lacks_pass_on_their_options():
    F, x, theta = nn.functional, flow.randn(2, 3, 5, 5), flow.randn(2, 2, 3)
    options = None, 1.5, "bilinear", False, True
    assert flow.equal(nn.Interpolate(*options)(x), F.interpolate(x, *options))
    grid = nn.AffineGrid((2, 3, 4, 4), True)(theta)
    assert flow.equal(grid, F.affine_grid(theta, (2, 3, 4, 4), True))
    options = "bicubic", "border", True
    assert flow.equal(nn.GridSample(*options)(x, grid), F.grid_sample(x, grid, *options))
    assert_close(nn.SparseSoftmaxCrossEntropy()(flow.tensor([1]), flow.zeros(1, 3)), [np.log(3)])


def test_an_embedding_keeps_its_padding_row_at_zero():
    table = nn.Embedding(3, 2, padding_idx=-1)
    table(flow.tensor([0, 2, 0])).sum().backward()
    assert (table.weight[2].tolist(), table.weight.grad.tolist()) == (
        [0, 0],
        [[2, 2], [0, 0], [0, 0]],
    )
    assert not nn.Embedding.from_pretrained(flow.eye(2))(flow.tensor(0)).requires_grad


def test_batch_norm_counts_no_batch_that_it_refused_and_takes_a_single_sample():
    norm = nn.BatchNorm1d(2)
    with pytest.raises(RuntimeError, match=r"\(3,\), not \(2,\)"):
        norm(flow.ones(4, 3))
    assert norm(flow.ones(1, 2)).tolist() == [[0, 0]]
    assert norm.num_batches_tracked.item() == 1
    assert_close(norm.running_var, [0.9, 0.9])


def test_duplicates_are_listed_on_request():
    net = Net()
    net.again = net.first
    weights = [n for n, _ in net.named_parameters(remove_duplicate=False) if n.endswith("weight")]
    assert weights == ["first.weight", "rest.0.weight", "rest.1.weight", "again.weight"]
    assert [name for name, _ in net.named_modules(remove_duplicate=False)][-1] == "again"
    net.register_buffer("twin", net.scratch)
    assert list(dict(net.named_buffers("", False, False))) == ["scratch", "twin"]


def test_an_assigned_buffer_is_registered_and_keeps_its_persistence():
    layer = nn.Module()
    layer.kept, layer.hidden = nn.Buffer(flow.ones(1)), nn.Buffer(flow.ones(1), persistent=False)
    assert isinstance(layer.kept, nn.Buffer) and not isinstance(layer.kept + 1, nn.Buffer)
    layer.hidden = flow.zeros(1)
    assert list(dict(layer.named_buffers())) == ["kept", "hidden"]
    assert list(layer.state_dict()) == ["kept"]


def test_assignment_goes_through_register_parameter():
    class Empty(nn.Module):
        def register_parameter(self, name, param):
            super().register_parameter(name, nn.Parameter(param.to("meta"), **vars(param)))

    layer = Empty()
    layer.weight = nn.Parameter(flow.ones(2))
    assert layer.weight.is_meta
    with pytest.raises(TypeError, match="trainable"):
        nn.Parameter(flow.ones(1), trainable=True)


def test_loading_by_assignment_fills_a_meta_module_or_changes_nothing():
    layer = nn.Linear(2, 1, device="meta")
    layer.bias.requires_grad_(False)
    state = {"weight": flow.ones(1, 2, dtype=flow.float64), "bias": np.zeros(1)}
    before = layer.weight
    with pytest.raises(RuntimeError, match="Unexpected"):
        layer.load_state_dict(state | {"other": flow.ones(1)}, assign=True)
    assert layer.weight is before
    layer.load_state_dict(state, assign=True)
    state["weight"].mul_(3)
    assert layer(flow.ones(2).double()).tolist() == [6]
    assert (layer.weight.requires_grad, layer.bias.requires_grad) == (True, False)


def test_extra_state_is_saved_and_loaded():
    class Counting(nn.Module):
        count = 0

        def get_extra_state(self):
            return {"count": self.count}

        def set_extra_state(self, state):
            self.count = state["count"]

    net = nn.Sequential(Counting())
    assert net.state_dict() == {"0._extra_state": {"count": 0}}
    net.load_state_dict({"0._extra_state": {"count": 3}})
    with pytest.raises(RuntimeError, match="Unexpected"):
        net.load_state_dict({"0._extra_state": {"count": 4}, "other": 1})
    assert net[0].count == 3
    assert net.load_state_dict({}, strict=False).missing_keys == ["0._extra_state"]


def test_public_state_dict_hooks_get_the_module_that_they_are_copied_with():
    layer, seen = nn.Linear(1, 1), []
    layer.register_state_dict_post_hook(lambda module, state, *_: state.__delitem__("bias"))
    layer.register_load_state_dict_pre_hook(lambda module, *_: seen.append(module))
    layer.register_load_state_dict_post_hook(lambda module, keys: keys.missing_keys.remove("bias"))
    twin = copy.deepcopy(layer)
    assert twin.load_state_dict(layer.state_dict()) == ([], [])
    assert seen == [twin]


def test_hooks_may_take_keywords_and_go_first():
    layer = nn.Identity()
    layer.register_forward_pre_hook(
        lambda module, args, kwargs: ((), {"input": kwargs["input"] + 1}), with_kwargs=True
    )
    layer.register_forward_hook(lambda module, args, result: result * 10)
    layer.register_forward_hook(
        lambda module, args, kwargs, result: result + kwargs["input"],
        with_kwargs=True,
        prepend=True,
    )
    assert layer(input=1) == 40


def test_only_hooks_that_ask_for_it_run_after_an_error():
    layer, seen = nn.Linear(2, 1), []
    layer.register_forward_hook(lambda *_: seen.append("plain"))
    layer.register_forward_hook(lambda module, args, result: seen.append(result), always_call=True)
    with pytest.raises(RuntimeError, match="does not fit"):
        layer(flow.ones(3))
    assert seen == [None]


def test_a_backward_pre_hook_replaces_the_gradient_of_the_output():
    layer = nn.Linear(1, 1)
    layer.register_full_backward_pre_hook(lambda module, grads: (grads[0] * 5,))
    layer(flow.ones(1)).backward()
    assert layer.bias.grad.item() == 5 and len(layer._backward_pre_hooks) == 1


def test_set_submodule_replaces_or_adds():
    net, layer = Net(), nn.ReLU()
    net.set_submodule("rest.0", layer, strict=True)
    net.set_submodule("first.inner", layer)
    assert net.rest[0] is net.first.inner is layer
    for target, strict in [("rest.5", True), ("first.weight", False), ("absent.inner", False)]:
        with pytest.raises(AttributeError):
            net.set_submodule(target, layer, strict)


def test_conversions_of_one_module_and_of_every_dtype():
    net = Net().to_empty(device="meta", recurse=False)
    assert net.scratch.is_meta and not net.first.weight.is_meta
    assert nn.BatchNorm1d(1).type(flow.float64).num_batches_tracked.dtype is flow.float64
