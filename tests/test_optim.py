import itertools
import math
import pickle
import random

import numpy as np
import pytest
import torch

import oneflow as flow
from support import assert_close, assert_same_state, batch, classifier, state_of, train_step

optim, schedules = flow.optim, flow.optim.lr_scheduler


def sgd_by_hand(p, g, state, step, lr, weight_decay, momentum, dampening, nesterov, maximize):
    g = (-g if maximize else g) + weight_decay * p
    if momentum:
        state["v"] = momentum * state.get("v", 0) + (1 - dampening) * g
        g = g + momentum * state["v"] if nesterov else state["v"]
    return p - lr * g


def adam_by_hand(p, g, state, step, lr, weight_decay, betas, eps, amsgrad, do_bias_correction):
    g = g + weight_decay * p
    state["m"] = m = betas[0] * state.get("m", 0) + (1 - betas[0]) * g
    state["v"] = v = betas[1] * state.get("v", 0) + (1 - betas[1]) * g**2
    if amsgrad:
        state["peak"] = v = np.maximum(state.get("peak", 0), v)
    if do_bias_correction:
        m, v = m / (1 - betas[0] ** step), v / (1 - betas[1] ** step)
    return p - lr * m / (np.sqrt(v) + eps)


def adamw_by_hand(p, g, state, step, lr, weight_decay, **options):
    return adam_by_hand(p, g, state, step, lr, 0, **options) - lr * weight_decay * p


def clip_by_hand(grads, max_norm, order):
    total = np.linalg.norm([np.linalg.norm(grad.ravel(), order) for grad in grads], order)
    return [grad * min(max_norm / (total + 1e-6), 1) for grad in grads]


BOTH = [False, True]
COMMON = {"lr": [0.001, 0.5], "weight_decay": [0, 0.2]}
SGD = {"momentum": [0, 0.9], "dampening": [0, 0.4], "nesterov": BOTH, "maximize": BOTH}
ADAM = {"betas": [(0.9, 0.999), (0, 0.5)], "eps": [1e-8, 0.1], "amsgrad": BOTH}
ADAM["do_bias_correction"] = BOTH
HINTS = {"contiguous_params": BOTH, "fused": BOTH}
SET_UP = {
    "tensors": [1, 4],
    "reload": [None, lambda state: state, lambda state: pickle.loads(pickle.dumps(state))],
    "clip_grad_max_norm": [None, 0.5, 100],
    "clip_grad_norm_type": [math.inf, -math.inf, 0, 1, 2, 3.5],
}


def combinations(choices, count=300):
    """A seeded sample of the product, in which every pair of option values occurs."""
    picker = random.Random(0)
    rows = [{name: picker.choice(values) for name, values in choices.items()} for _ in range(count)]
    for a, b in itertools.combinations(choices, 2):
        assert len({(row[a], row[b]) for row in rows}) == len(choices[a]) * len(choices[b])
    return rows


@pytest.mark.parametrize(
    "kind, by_hand, choices",
    [
        (optim.SGD, sgd_by_hand, SGD),
        (optim.Adam, adam_by_hand, ADAM),
        (optim.AdamW, adamw_by_hand, ADAM),
    ],
)
def test_every_pair_of_options_matches_the_formulas(kind, by_hand, choices):
    rng = np.random.default_rng(0)
    with flow.engine.use_executor("numpy"):
        for row in combinations(COMMON | choices | HINTS | SET_UP):
            options = {name: row[name] for name in COMMON | choices}
            expected = list(rng.standard_normal((row["tensors"], 2, 3)))
            states = [{} for _ in expected]
            params = [flow.tensor(start, requires_grad=True) for start in expected]
            clipping = {name: row[name] for name in SET_UP if name.startswith("clip")}
            optimizer = kind(
                [{"params": params, **clipping}], **options, **{name: row[name] for name in HINTS}
            )
            for step in range(1, 5):
                if step == 3 and row["reload"]:
                    saved, optimizer = optimizer.state_dict(), kind(params)
                    optimizer.load_state_dict(row["reload"](saved))
                grads = rng.standard_normal((len(params), 2, 3)) / step**2
                for param, grad in zip(params, grads):
                    param.grad = flow.tensor(grad)
                optimizer.clip_grad()
                optimizer.step()
                if row["clip_grad_max_norm"]:
                    grads = clip_by_hand(grads, *clipping.values())
                expected = [by_hand(*own, step, **options) for own in zip(expected, grads, states)]
            np.testing.assert_allclose(
                [p.tolist() for p in params], expected, 1e-9, err_msg=str(row)
            )


def test_the_defaults_are_oneflows():
    param = flow.ones(1, requires_grad=True)
    assert optim.AdamW([param]).defaults["weight_decay"] == 0
    optimizer = optim.SGD([param])
    param.sum().backward()
    optimizer.zero_grad()
    assert (optimizer.param_groups[0]["lr"], param.grad.tolist()) == (0.001, [0])


def test_groups_have_their_own_options_and_skip_parameters_without_a_gradient():
    a, b, idle = (flow.ones(1, requires_grad=True) for _ in range(3))
    groups = [{"params": a}, {"params": []}, {"params": [idle], "weight_decay": 1}]
    optimizer = optim.SGD(groups, lr=0.5)
    optimizer.add_param_group({"params": [b], "lr": 0.25})

    def closure():
        (a + b).backward()
        return "loss"

    with flow.no_grad():
        assert optimizer.step(closure) == "loss"
    assert (a.item(), b.item(), idle.item()) == (0.5, 0.75, 1)


def test_half_precision_parameters_and_views_are_updated():
    flat, half = flow.ones(4), flow.ones(1, dtype=flow.float16, requires_grad=True)
    part = flow.nn.Parameter(flat[2:])
    (part.sum() + half).backward()
    optim.Adam([part, half], lr=0.5).step()
    assert_close(flat, [1, 1, 0.5, 0.5])
    assert (half.dtype, half.item()) == (flow.float16, 0.5)


@pytest.mark.parametrize(
    "kind, options", [(optim.SGD, {"momentum": 0.9}), (optim.AdamW, {"amsgrad": True})]
)
def test_a_reloaded_state_resumes_exactly(kind, options):
    def start():
        model = classifier()
        optimizer = kind(model.parameters(), lr=0.05, **options)
        return model, optimizer, schedules.WarmupLR(schedules.ExponentialLR(optimizer, 0.8), 0.1, 3)

    def train(model, optimizer, schedule, steps):
        for step in steps:
            train_step(model, optimizer, *batch(step))
            schedule.step()

    first, second = start(), start()
    train(*first, range(2))
    saved = pickle.dumps([part.state_dict() for part in first])
    for part, state in zip(second, pickle.loads(saved)):
        part.load_state_dict(state)
    train(*first, range(2, 5))
    train(*second, range(2, 5))
    assert_same_state(second[0], first[0])


def test_a_state_for_other_parameters_is_refused_and_changes_nothing():
    model, other = classifier(), flow.nn.Sequential(*[flow.nn.Linear(2, 2) for _ in range(3)])
    optimizer = optim.Adam(model.parameters(), lr=0.5)
    train_step(model, optimizer, *batch(0))
    target = optim.Adam(other.parameters())
    with pytest.raises(ValueError, match=r"\(16, 6\).*\(2, 2\)"):
        target.load_state_dict(optimizer.state_dict())
    with pytest.raises(ValueError, match=r"\[6\].*\[2\]"):
        optim.Adam(other[0].parameters()).load_state_dict(optimizer.state_dict())
    assert (target.state["step"], target.param_groups[0]["lr"]) == (0, 0.001)


def test_a_bad_option_in_a_later_group_updates_no_group():
    model = classifier()
    optimizer = optim.SGD([{"params": model[0].parameters()}, {"params": model[3].parameters()}])
    optimizer.param_groups[1]["lr"] = None
    before = state_of(model)
    with pytest.raises(TypeError):
        train_step(model, optimizer, *batch(0))
    assert state_of(model) == before


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda p: optim.SGD([]), "empty"),
        (lambda p: optim.SGD([p], lr=-1), "at least 0, but got -1"),
        (lambda p: optim.Adam([p], lr="1e-3"), "but got '1e-3'"),
        (lambda p: optim.Adam([{"params": [p], "betas": (0.9, 1)}]), r"\(0.9, 1\)"),
        (lambda p: optim.SGD([p * 2]), "non-leaf"),
        (lambda p: optim.SGD([{"params": [p]}, {"params": [p]}]), "more than one"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make(flow.ones(1, requires_grad=True))


@pytest.mark.parametrize("norm_type", [1, 2, 3.5, 0, math.inf, -math.inf])
@pytest.mark.parametrize("max_norm", [0.05, 100])
def test_clipping_matches_pytorch(norm_type, max_norm):
    def clip(lib):
        params = [lib.zeros(2, requires_grad=True) for _ in range(3)]
        params[0].grad, params[1].grad = lib.tensor([1.0, -2.0]), lib.tensor([0.5, 4.0])
        total = lib.nn.utils.clip_grad_norm_(params, max_norm, norm_type)
        lib.nn.utils.clip_grad_value_(params, 3)
        return [total.item(), *params[0].grad.tolist(), *params[1].grad.tolist()]

    assert_close(clip(flow), clip(torch))


def test_each_group_is_clipped_by_its_own_norm():
    a, b, c = params = [flow.zeros(1, requires_grad=True) for _ in range(3)]
    groups = [{"params": [a], "clip_grad_max_norm": 1}, {"params": [b], "clip_grad_max_norm": 2}]
    optimizer = optim.SGD([*groups, {"params": [c]}])
    (10 * sum(params)).backward()
    optimizer.clip_grad()
    assert_close([param.grad.item() for param in params], [1, 2, 10])
    a.grad.fill_(math.inf)
    with pytest.raises(RuntimeError, match="is inf"):
        optimizer.clip_grad(error_if_nonfinite=True)


def halving(optimizer):
    return schedules.ExponentialLR(optimizer, 0.5)


def pair(optimizer):
    return [schedules.ConstantLR(optimizer, 0.1, 3), halving(optimizer)]


# The rates that OneFlow 0.9.0 gives, from an initial rate of 1.
@pytest.mark.parametrize(
    "make, rates",
    [
        (lambda o: schedules.StepLR(o, 2, 0.5), [1, 1, 0.5, 0.5, 0.25]),
        (lambda o: schedules.MultiStepLR(o, [2, 5], 0.5), [1, 1, 0.5, 0.5, 0.5, 0.25]),
        (lambda o: schedules.ConstantLR(o, 0.5, 3), [0.5, 0.5, 0.5, 1]),
        (lambda o: schedules.LinearLR(o, 0.25, 0.75, 4), [0.25, 0.375, 0.5, 0.625, 0.75, 0.75]),
        (lambda o: schedules.LambdaLR(o, [lambda step: 1 / (step + 1)]), [1, 0.5, 1 / 3]),
        (lambda o: schedules.PolynomialLR(o, 5, 0.1, 2), [1, 0.676, 0.424, 0.244, 0.136, 0.1, 0.1]),
        (
            lambda o: schedules.PolynomialLR(o, 4, 0.1, 1, True),
            [0.775, 0.775, 0.55, 0.325, 0.1, 0.4375],
        ),
        (
            lambda o: schedules.CosineDecayLR(o, 5, 0.1),
            [1, 0.914058, 0.689058, 0.410942, 0.185942, 0.1, 0.1],
        ),
        (
            lambda o: schedules.CosineAnnealingLR(o, 4, 0.1),
            [1, 0.868198, 0.55, 0.231802, 0.1, 0.231802],
        ),
        (
            lambda o: schedules.CosineAnnealingWarmRestarts(o, 2, 2, 0.1, 0.5),
            [1, 0.55, 0.5, 0.441421, 0.3, 0.158579, 0.25],
        ),
        (
            lambda o: schedules.CosineAnnealingWarmRestarts(o, 3, 1, 0.1, 0.5, 2),
            [1, 0.775, 0.325, 0.5, 0.4, 0.2, 0.1, 0.1],
        ),
        (lambda o: schedules.WarmupLR(o, 0.2, 4), [0.2, 0.4, 0.6, 0.8, 1, 1]),
        (lambda o: schedules.WarmupLR(halving(o), 0.2, 3), [0.2, 0.175, 0.15, 0.125, 0.0625]),
        (lambda o: schedules.WarmupLR(halving(o), 0.2, 3, "constant"), [0.2, 0.2, 0.2, 0.125]),
        (
            lambda o: schedules.WarmupLR(halving(o), 0.2, 3, warmup_prefix=True),
            [0.2, 0.466667, 0.733333, 1, 0.5],
        ),
        (lambda o: schedules.SequentialLR(o, pair(o), [4]), [0.1, 0.1, 0.1, 1, 0.0625]),
        (lambda o: schedules.SequentialLR(o, pair(o), [4], True), [0.1, 0.1, 0.1, 1, 1, 0.5]),
        (lambda o: schedules.ChainedScheduler(pair(o)), [0.1, 0.05, 0.025, 0.125, 0.0625]),
    ],
)
def test_schedules(make, rates):
    optimizer = optim.SGD([flow.zeros(1, requires_grad=True)], lr=1)
    schedule, seen = make(optimizer), []
    for _ in rates:
        seen.append(optimizer.param_groups[0]["lr"])
        optimizer.param_groups[0]["lr"] = 99  # A rate set by hand is overwritten.
        schedule.step()
    assert_close(seen, rates)


@pytest.mark.parametrize("options", [{"cooldown": 1}, {"mode": "max", "threshold_mode": "abs"}])
def test_reducing_on_a_plateau_matches_pytorch(options):
    def rates(lib):
        optimizer = lib.optim.SGD([lib.zeros(1, requires_grad=True)], lr=1)
        schedule = lib.optim.lr_scheduler.ReduceLROnPlateau(
            optimizer, factor=0.5, patience=1, threshold=0.1, min_lr=0.2, **options
        )
        metrics = [3, 2, 1.95, 2, 2, 2, 5, 1, 1, 1, 1, 1]
        return [schedule.step(metric) or schedule.get_last_lr()[0] for metric in metrics]

    assert rates(flow) == rates(torch)
