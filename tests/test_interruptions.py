"""Ctrl-C at any point of a step leaves the parameters from before it, or from after it."""

import itertools
import signal
import sys
from functools import partial

import pytest
from hypothesis import strategies
from properties import check

import oneflow as flow
from support import Train, assert_close, batch, classifier, train_step


@pytest.fixture(autouse=True)
def _ctrl_c_raises():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def _calls_made(function, interrupted_at=None):
    """Python looks for signals as a function starts, so Ctrl-C is sent at one of those points."""
    calls = itertools.count()

    def on_event(frame, event, _):
        is_ours = event == "call" and frame.f_globals.get("__name__", "").startswith("ofjax")
        if is_ours and next(calls) == interrupted_at:
            signal.raise_signal(signal.SIGINT)

    sys.setprofile(on_event)
    try:
        function()
    finally:
        sys.setprofile(None)
    return next(calls)


class Training:
    def __init__(self, in_graph):
        self.model = classifier()
        groups = [{"params": layer.parameters()} for layer in (self.model[:2], self.model[2:])]
        self.optimizer = flow.optim.Adam(groups, lr=0.01)
        pair = self.model, self.optimizer
        self.step = partial(Train(*pair) if in_graph else partial(train_step, *pair), *batch(0))

    def parameters(self):
        return flow.nn.utils.parameters_to_vector(self.model.parameters()).detach()


@pytest.mark.parametrize("in_graph", [False, True])
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_step_is_whole_or_not_taken(in_graph, pytestconfig):
    ours, undisturbed = Training(in_graph), Training(in_graph)
    for training in (ours, undisturbed) * 4:
        count = _calls_made(training.step)

    def survives(point):
        before = ours.parameters().tolist()
        try:
            _calls_made(ours.step, interrupted_at=point)
        except KeyboardInterrupt:
            ours.optimizer.zero_grad()
        assert flow.is_grad_enabled()
        if ours.parameters().tolist() != before:
            undisturbed.step()
        for training in (ours, undisturbed):
            training.step()
        assert_close(ours.parameters(), undisturbed.parameters(), 1e-4)
        undisturbed.model.load_state_dict(ours.model.state_dict())

    check(pytestconfig, survives, strategies.integers(0, count - 1), examples=60)
