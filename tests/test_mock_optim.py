"""The mock's optimizers, schedulers and scaler, beside PyTorch's."""

import copy
import inspect

import numpy as np
import pytest
import torch

import ofjax as flow
from ofjax.mock_torch.dialect import amp, optim
from ofjax.mock_torch.dialect.optim import lr_scheduler, swa_utils
from ofjax.optim import clipping

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OURS, THEIRS = (flow, optim), (torch, torch.optim)
OPTIMIZERS = [
    ("SGD", {}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.5}),
    ("SGD", {"momentum": 0.9, "nesterov": True, "maximize": True, "weight_decay": 0.5}),
    ("Adam", {"lr": 0.1, "amsgrad": True, "weight_decay": 0.1, "foreach": True}),
    ("Adam", {"lr": 0.1, "weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("AdamW", {"lr": 0.1, "fused": True}),
    ("Adamax", {}),
    ("NAdam", {}),
    ("RAdam", {}),
    ("Adagrad", {"lr_decay": 0.5}),
    ("RMSprop", {"eps": 0.1}),
    ("RMSprop", {"momentum": 0.5, "centered": True}),
    ("Adadelta", {}),
    ("Rprop", {"lr": 0.4}),
    ("ASGD", {"t0": 1, "lambd": 0.1, "weight_decay": 0.1}),
    ("LBFGS", {"max_iter": 2}),
    ("LBFGS", {"lr": 50, "max_iter": 2, "max_eval": 2, "line_search_fn": "strong_wolfe"}),
]


def converted(item, framework):
    if isinstance(item, flow.Tensor | torch.Tensor):
        return framework.tensor(np.array(item.detach().numpy()))
    if type(item) is dict:
        return {key: converted(value, framework) for key, value in item.items()}
    return [converted(each, framework) for each in item] if type(item) is list else item


def parameters(framework):
    values = np.random.default_rng(0).standard_normal((2, 3))
    return [framework.nn.Parameter(framework.tensor(row)) for row in values]


def train(optimizer, steps):
    """The second parameter gets a gradient only at some steps."""
    first, second = optimizer.param_groups[0]["params"]
    for step in steps:

        def closure(step=step):
            optimizer.zero_grad()
            loss = (first**4).sum() + ((second**2).sum() if step % 2 else 0)
            loss.backward()
            return loss

        optimizer.step(closure)
    return np.array([first.tolist(), second.tolist()])


def signature(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (optim, torch.optim),
        (lr_scheduler, torch.optim.lr_scheduler),
        (swa_utils, torch.optim.swa_utils),
        (amp, torch.amp),
    ],
)
def test_signatures_are_pytorchs(ours, theirs):
    names = {*theirs.__all__} & {*vars(ours)} - {"Adafactor", "Muon", "SparseAdam", "autocast"}
    names = sorted(name for name in names if callable(getattr(theirs, name)))
    assert names
    for name in names:
        assert signature(getattr(ours, name)) == signature(getattr(theirs, name)), name


@pytest.mark.parametrize(("first", "second"), [(OURS, THEIRS), (THEIRS, OURS)])
@pytest.mark.parametrize(("name", "options"), OPTIMIZERS, ids=str)
def test_an_optimizer_takes_pytorchs_course_across_a_state_dict(name, options, first, second):
    reference = getattr(torch.optim, name)(parameters(torch), **options)
    before = getattr(first[1], name)(parameters(first[0]), **options)
    np.testing.assert_allclose(train(before, range(3)), train(reference, range(3)), atol=1e-6)
    saved, expected = before.state_dict(), reference.state_dict()
    assert saved["param_groups"] == expected["param_groups"]
    assert saved["state"].keys() == expected["state"].keys()
    for number, items in expected["state"].items():
        assert items.keys() - {"al", "step"} == saved["state"][number].keys() - {"al", "step"}

    moved = converted(before.param_groups[0]["params"], second[0])
    after = getattr(second[1], name)([second[0].nn.Parameter(each) for each in moved])
    after.load_state_dict(converted(saved, second[0]))
    np.testing.assert_allclose(train(after, range(3, 6)), train(reference, range(3, 6)), atol=1e-6)


def test_optimizers_refuse_what_they_cannot_honour():
    with pytest.raises(NotImplementedError, match="differentiable"):
        optim.Adam(parameters(flow), differentiable=True)
    with pytest.raises(ValueError, match="nesterov"):
        optim.SGD(parameters(flow), nesterov=True)
    with pytest.raises(ValueError, match="OneFlow's"):
        optim.Adam(parameters(flow)).load_state_dict(flow.optim.Adam(parameters(flow)).state_dict())


def test_a_subclass_has_its_own_state_and_runs_each_hook_once():
    class Halving(optim.Optimizer):
        def __init__(self, params):
            super().__init__(params, defaults={"share": 0.5})

        @flow.no_grad()
        def step(self, closure=None):
            for param in self.param_groups[0]["params"]:
                self.state[param]["last"] = param.clone()
                param.mul_(self.param_groups[0]["share"])

    class Derived(Halving):
        def step(self, closure=None):
            events.append(closure)
            super().step()

    events, layer = [], flow.nn.Linear(1, 1)
    optimizer = Derived(layer.named_parameters())
    optimizer.register_step_pre_hook(lambda _, args, kwargs: (args, {"closure": "replaced"}))
    with optimizer.register_step_post_hook(lambda *_: events.append("after")):
        optimizer.step()
    optimizer.step()
    assert events == ["replaced", "after", "replaced"]

    optimizer.register_state_dict_post_hook(
        lambda _, saved: saved | {"order": [*saved["order"], 2]}
    )
    optimizer.register_state_dict_post_hook(lambda _, saved: saved | {"order": [1]}, prepend=True)
    saved = optimizer.state_dict()
    assert saved["order"] == [1, 2] and list(saved["state"]) == [0, 1]
    assert saved["param_groups"][0]["param_names"] == ["weight", "bias"]
    other = Halving(copy.deepcopy(layer).double().parameters())
    other.load_state_dict(saved)
    assert [items["last"].dtype for items in other.state.values()] == [flow.float64] * 2


def custom(module, optimizer, **options):
    class Harmonic(module._LRScheduler):
        def get_lr(self):
            return [lr / (self.last_epoch + 1) for lr in self.base_lrs]

    return Harmonic(optimizer, **options)


def sequence(m, o):
    parts = [m.LinearLR(o, 0.1, total_iters=2), custom(m, o), m.CosineAnnealingLR(o, 4)]
    return m.SequentialLR(o, parts, [2, 5])


def averaging(module, optimizer, **options):
    utilities = swa_utils if module is lr_scheduler else torch.optim.swa_utils
    return utilities.SWALR(optimizer, 0.05, 6, "linear", **options)


RESUMABLE = {
    "lambda": lambda m, o, **k: m.LambdaLR(o, lambda step: 1 / (step + 2), **k),
    "multiplicative": lambda m, o, **k: m.MultiplicativeLR(o, lambda step: 0.9, **k),
    "step": lambda m, o, **k: m.StepLR(o, 2, 0.5, **k),
    "multistep": lambda m, o, **k: m.MultiStepLR(o, [0, 4, 4, 7], 0.5, **k),
    "constant": lambda m, o, **k: m.ConstantLR(o, 0.5, 4, **k),
    "linear": lambda m, o, **k: m.LinearLR(o, **k),
    "exponential": lambda m, o, **k: m.ExponentialLR(o, 0.9, **k),
    "polynomial": lambda m, o, **k: m.PolynomialLR(o, 7, 2.0, **k),
    "cosine": lambda m, o, **k: m.CosineAnnealingLR(o, 6, 0.01, **k),
    "restarts": lambda m, o, **k: m.CosineAnnealingWarmRestarts(o, 2, 2, 0.01, **k),
    "cyclic": lambda m, o, **k: m.CyclicLR(o, 0.1, 1, 2, 3, "exp_range", 0.9, **k),
    "scaled_cycle": lambda m, o, **k: m.CyclicLR(o, 0.1, 1, 2, scale_fn=lambda n: 1 / n, **k),
    "one_cycle": lambda m, o, **k: m.OneCycleLR(o, 1, 12, **k),
    "three_phases": lambda m, o, **k: m.OneCycleLR(o, 1, 12, three_phase=True, **k),
    "averaging": averaging,
    "custom": custom,
}
IN_A_GRAPH = RESUMABLE | {
    "sequence": sequence,
    "chain": lambda m, o: m.ChainedScheduler([m.ConstantLR(o, 0.5, 2), m.ExponentialLR(o, 0.9)]),
}
SCHEDULES = IN_A_GRAPH | {"plateau": lambda m, o: m.ReduceLROnPlateau(o, patience=1, cooldown=1)}


def scheduled(side, make):
    framework, package = side
    optimizer = package.SGD(parameters(framework), lr=0.5, momentum=0.5)
    return make(lr_scheduler if side is OURS else package.lr_scheduler, optimizer)


def course(scheduler, steps):
    """The rates and momenta. One rate is set by hand."""
    group = scheduler.optimizer.param_groups[0]
    seen = [group["lr"]]
    for step in steps:
        if step == 2:
            group["lr"] = 0.3
        scheduler.step(*[1.0] * hasattr(scheduler, "patience"))
        seen += [group["lr"], *scheduler.get_last_lr(), group["momentum"]]
    return pytest.approx(seen)


@pytest.mark.parametrize(("first", "second"), [(OURS, THEIRS), (THEIRS, OURS)])
@pytest.mark.parametrize("name", SCHEDULES)
def test_a_scheduler_takes_pytorchs_course_across_a_state_dict(name, first, second):
    reference, before, after = (scheduled(s, SCHEDULES[name]) for s in (THEIRS, first, second))
    assert isinstance(before if first is OURS else after, lr_scheduler.LRScheduler)
    assert course(before, range(4)).expected == course(reference, range(4))
    assert reference.state_dict().keys() <= before.state_dict().keys()
    after.optimizer.load_state_dict(before.optimizer.state_dict())
    after.load_state_dict(before.state_dict())
    assert course(after, range(4, 10)).expected == course(reference, range(4, 10))


@pytest.mark.parametrize("name", RESUMABLE)
def test_last_epoch_resumes_as_in_pytorch(name):
    def resumed(module, optimizer):
        course(RESUMABLE[name](module, optimizer), range(3))
        return RESUMABLE[name](module, optimizer, last_epoch=3)

    ours, theirs = (course(scheduled(side, resumed), range(4, 9)) for side in (OURS, THEIRS))
    assert ours.expected == theirs


@pytest.mark.parametrize(("name", "epoch"), [("step", 5), ("lambda", 5), ("restarts", 2.5)])
def test_step_goes_to_an_epoch(name, epoch):
    ours, theirs = (scheduled(side, SCHEDULES[name]) for side in (OURS, THEIRS))
    ours.step(epoch)
    theirs.step(epoch)
    assert course(ours, range(3, 8)).expected == course(theirs, range(3, 8))


class Step(flow.nn.Graph):
    def __init__(self, model, optimizer, scheduler=None):
        super().__init__()
        self.model = model
        self.add_optimizer(optimizer, lr_sch=scheduler)

    def build(self, x):
        loss = self.model(x).square().sum()
        loss.backward()
        return loss


@pytest.mark.parametrize("name", ["lambda", "sequence", "chain", "one_cycle", "averaging"])
def test_a_graph_trains_as_eager_code_does(name):
    flow.manual_seed(0)
    eager, x = flow.nn.Linear(2, 1), flow.ones(1, 2)
    staged = copy.deepcopy(eager)
    first, second = (optim.AdamW(model.parameters(), lr=0.1) for model in (eager, staged))
    scheduler = IN_A_GRAPH[name](lr_scheduler, first)
    graph = Step(staged, second, IN_A_GRAPH[name](lr_scheduler, second))
    for _ in range(7):
        first.zero_grad()
        eager(x).square().sum().backward()
        first.step()
        scheduler.step()
        graph(x)
    np.testing.assert_allclose(staged.weight.numpy(), eager.weight.numpy(), atol=1e-4)


def test_a_graph_refuses_step_hooks():
    model = flow.nn.Linear(2, 1)
    optimizer = optim.SGD(model.parameters())
    optimizer.register_step_post_hook(print)
    with pytest.raises(RuntimeError, match="step hooks"):
        Step(model, optimizer)(flow.ones(1, 2))


def test_the_fourth_argument_of_an_averaged_model_is_a_function():
    layer = flow.nn.Linear(1, 1)
    averaged = swa_utils.AveragedModel(
        layer, None, None, flow.optim.swa_utils.get_ema_multi_avg_fn(0.75)
    )
    for value in (4, 8):
        flow.nn.init.constant_(layer.weight, value)
        averaged.update_parameters(layer)
    assert averaged.module.weight.item() == 5


@pytest.mark.parametrize("norm_type", [1, 2, float("inf")])
def test_clipping_in_two_halves(norm_type):
    results = []
    for framework, utilities in [(flow, clipping), (torch, torch.nn.utils)]:
        params = parameters(framework)
        sum((p**2).sum() for p in params).backward()
        norm = utilities.get_total_norm([p.grad for p in params], norm_type)
        utilities.clip_grads_with_norm_(iter(params), 0.5, norm)
        results.append([norm.item(), *params[0].grad.tolist(), *params[1].grad.tolist()])
    assert results[0] == pytest.approx(results[1])


def test_a_scaler_takes_a_device():
    scaler, optimizer = amp.GradScaler("cpu", 4.0), optim.SGD(parameters(flow), lr=1)
    weight = optimizer.param_groups[0]["params"][0]
    expected = weight.numpy() - 1
    scaler.scale(weight.sum()).backward()
    assert weight.grad.tolist() == [4] * 3
    scaler.step(optimizer, None)
    np.testing.assert_allclose(weight.numpy(), expected)
    assert amp.GradScaler().is_enabled() == flow.cuda.is_available()


@pytest.mark.parametrize("cast_inputs", [None, flow.float32])
def test_a_function_keeps_its_autocast_for_backward(cast_inputs):
    class Doubled(flow.autograd.Function):
        @staticmethod
        @amp.custom_fwd(device_type="cpu", cast_inputs=cast_inputs)
        def forward(ctx, x):
            seen.extend([x.dtype, flow.is_autocast_enabled("cpu")])
            return x * 2

        @staticmethod
        @amp.custom_bwd(device_type="cpu")
        def backward(ctx, grad):
            seen.append(flow.is_autocast_enabled("cpu"))
            return grad * 2

    seen = []
    with flow.autocast("cpu"):
        result = Doubled.apply(flow.ones(1, dtype=flow.bfloat16, requires_grad=True))
    result.backward()
    assert seen == ([flow.float32, False, False] if cast_inputs else [flow.bfloat16, True, True])
