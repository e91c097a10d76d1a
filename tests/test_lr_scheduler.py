import copy
import pickle

import pytest
import torch

import oneflow as flow
from oneflow.nn.optimizer.lr_scheduler import LRScheduler
from support import Train, assert_close, assert_same_state, batch, train_step

optim, schedules = flow.optim, flow.optim.lr_scheduler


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
        (lambda o: schedules.WarmupLR(pair(o)[0], 0.2, 2, warmup_prefix=True), [0.2, 0.6, 0.1]),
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


def two_groups(lib, kind="SGD"):
    groups = [{"params": [lib.zeros(1, requires_grad=True)], "lr": lr} for lr in (1.0, 0.5)]
    return getattr(lib.optim, kind)(groups)


def scheduler_class(lib, name):
    return getattr(lib.optim.swa_utils if name == "SWALR" else lib.optim.lr_scheduler, name)


def follow(optimizer, schedule, steps):
    """Each group's rate and momentum, before each step."""
    seen = []
    for _ in range(steps):
        groups = optimizer.param_groups
        seen.append([(g["lr"], g["betas"][0] if "betas" in g else g["momentum"]) for g in groups])
        optimizer.step()
        schedule.step()
    return seen


CYCLE = {"base_lr": [0.1, 0.2], "max_lr": 1, "step_size_up": 2}
FROM_PYTORCH = [
    ("MultiplicativeLR", {"lr_lambda": [lambda step: 0.9, lambda step: 1 / step]}),
    ("CyclicLR", CYCLE),
    ("CyclicLR", CYCLE | {"mode": "triangular2", "step_size_down": 3, "max_momentum": [0.9, 0.99]}),
    ("CyclicLR", CYCLE | {"mode": "exp_range", "gamma": 0.9, "cycle_momentum": False}),
    ("CyclicLR", CYCLE | {"scale_fn": lambda cycle: 1 / cycle}),
    ("CyclicLR", CYCLE | {"scale_fn": lambda step: 0.8**step, "scale_mode": "iterations"}),
    ("OneCycleLR", {"max_lr": [1, 2], "total_steps": 12}),
    ("OneCycleLR", {"max_lr": 1, "epochs": 3, "steps_per_epoch": 4, "three_phase": True}),
    ("OneCycleLR", {"max_lr": 1, "total_steps": 12, "pct_start": 0.0, "final_div_factor": 2}),
    ("OneCycleLR", {"max_lr": 1, "total_steps": 20, "anneal_strategy": "linear", "div_factor": 4}),
    ("SWALR", {"swa_lr": [0.1, 2]}),
    ("SWALR", {"swa_lr": 0.1, "anneal_epochs": 7, "anneal_strategy": "linear"}),
    ("SWALR", {"swa_lr": 0.1, "anneal_epochs": 0}),
]


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize("name, options", FROM_PYTORCH)
def test_schedules_match_pytorch_and_resume(name, options, kind):
    def start(lib):
        optimizer = two_groups(lib, kind)
        return optimizer, scheduler_class(lib, name)(optimizer, **options)

    first, second = start(flow), start(flow)
    seen = follow(*first, 5)
    second[1].load_state_dict(pickle.loads(pickle.dumps(first[1].state_dict())))
    assert_close(seen + follow(*second, 7), follow(*start(torch), 12), 1e-12)


@pytest.mark.parametrize(
    "make",
    [
        lambda o: schedules.MultiplicativeLR(o, lambda step: 0.5),
        lambda o: schedules.CyclicLR(o, 0.1, 0.5, 2, base_momentum=0),
        lambda o: schedules.WarmupLR(schedules.OneCycleLR(o, 0.5, 8), 0.1, 2, warmup_prefix=True),
        lambda o: optim.swa_utils.SWALR(o, 0.5, 3),
    ],
)
def test_a_graph_follows_the_rate_and_the_momentum(make):
    model = flow.nn.Linear(6, 3)
    twin = copy.deepcopy(model)
    inside = optim.SGD([{"params": model.parameters(), "lr_scale": 0.5}], lr=0.2)
    graph = Train(model, inside, handed_over := make(inside))
    handed_over.step()  # The Graph starts from step 0 all the same.
    outside = optim.SGD(twin.parameters(), lr=0.2)
    schedule = make(outside)
    for step in range(5):
        graph(*batch(step))
        outside.param_groups[0]["lr"] *= 0.5
        with flow.engine.use_executor("numpy"):
            train_step(twin, outside, *batch(step))
        outside.param_groups[0]["lr"] *= 2
        schedule.step()
    assert_same_state(model, twin)


def test_a_product_of_factors_can_be_part_of_another_schedule():
    optimizer = two_groups(flow)
    schedule = schedules.WarmupLR(schedules.MultiplicativeLR(optimizer, lambda step: 0.5), 0.2, 3)
    rates = [groups[0][0] for groups in follow(optimizer, schedule, 5)]
    assert_close(rates, [0.2, 0.175, 0.15, 0.125, 0.0625])


def test_loading_an_idle_scheduler_leaves_the_rate_of_the_one_that_took_over():
    def start():
        optimizer = two_groups(flow)
        return optimizer, optim.swa_utils.SWALR(optimizer, 0.1, 4), halving(optimizer)

    first, second = start(), start()
    first[2].step()
    first[1].step()
    for saved, part in zip(first, second):
        part.load_state_dict(saved.state_dict())
    assert follow(*second[:2], 4) == follow(*first[:2], 4)


def test_the_attributes_of_a_callable_object_are_saved():
    class Factor:
        def __init__(self, value):
            self.value = value

        def __call__(self, step):
            return self.value

    first, second = (schedules.LambdaLR(two_groups(flow), [Factor(v), abs]) for v in (0.5, 9))
    assert first.state_dict()["lr_lambdas"] == [{"value": 0.5}, None]
    second.load_state_dict(first.state_dict())
    second.step()
    assert second.get_last_lr() == [0.5, 0.5]


def test_a_subclass_defines_get_lr():
    class Harmonic(LRScheduler):
        def get_lr(self, base_lr, step):
            return base_lr / (step + 1)

    schedule = Harmonic(two_groups(flow))
    schedule.step()
    assert schedule.get_last_lr() == [0.5, 0.25]


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda o: schedules.MultiplicativeLR(o, [abs]), "1 values of lr_lambda for 2"),
        (lambda o: schedules.CyclicLR(o, 0.1, 1, mode="square"), "'square'"),
        (lambda o: schedules.CyclicLR(o, 0.1, 1, scale_mode="epoch"), "'epoch'"),
        (lambda o: schedules.CyclicLR(two_groups(flow, "Adagrad"), 0.1, 1), "cycle_momentum=False"),
        (lambda o: schedules.OneCycleLR(o, 1, epochs=2), "steps_per_epoch"),
        (lambda o: schedules.OneCycleLR(o, 1, 5, pct_start=2), "pct_start"),
        (lambda o: follow(o, schedules.OneCycleLR(o, 1, 5), 6), "step 6 of a cycle of 5"),
        (lambda o: optim.swa_utils.SWALR(o, 1, anneal_strategy="exp"), "'exp'"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make(two_groups(flow))
