import math
import pickle

import numpy as np
import pytest
import torch

import oneflow as flow
from support import Train, assert_close


def valley(x, y):
    return (100 * (y - x**2) ** 2 + (1 - x) ** 2).sum()


def ripples(x, y):
    return ((3 * x).sin() + 0.1 * x**2 + (x - y).abs() ** 1.5).sum()


def minimise(lib, function, options, reload=False):
    """The losses that three steps evaluate, and the point at which they end."""
    params = [lib.tensor(np.array(x), requires_grad=True) for x in ([-1.2, 0.4], 1.0, [7.0])]
    optimizer, losses = lib.optim.LBFGS(params, **options), []

    def closure():
        optimizer.zero_grad()
        loss = function(*params[:2])  # The last parameter has no gradient.
        loss.backward()
        losses.append(loss.item())
        return loss

    for _ in range(3):
        count = len(losses)
        assert optimizer.step(closure).item() == losses[count]
        if reload:
            saved, optimizer = pickle.dumps(optimizer.state_dict()), lib.optim.LBFGS(params)
            optimizer.load_state_dict(pickle.loads(saved))
    return [*losses, *params[0].tolist(), params[1].item(), params[2].item()]


SEARCH = {"line_search_fn": "strong_wolfe", "max_iter": 4, "max_eval": 100}


@pytest.mark.parametrize("function", [valley, ripples])
@pytest.mark.parametrize(
    "options",
    [
        {"lr": 0.1, "max_iter": 4},
        {"lr": 0.5, "max_eval": 3, "history_size": 2},
        {"lr": 0.5, "max_iter": 5, "tolerance_grad": 2},
        {"lr": 0.5, "max_iter": 5, "tolerance_change": 0.1},
        {"lr": 1, **SEARCH},
        {"lr": 0.001, **SEARCH},
        {"lr": 30, "history_size": 2, **SEARCH},
    ],
)
def test_every_evaluation_matches_pytorch(function, options):
    with flow.engine.use_executor("numpy"):
        ours = minimise(flow, function, options, reload=True)
    assert_close(ours, minimise(torch, function, options), 1e-6)


def test_the_search_backs_away_from_a_loss_that_is_not_a_number():
    x = flow.tensor([5.0], requires_grad=True)
    optimizer = flow.optim.LBFGS([x], lr=100, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        loss = (x - x.log()).sum()
        loss.backward()
        return loss

    optimizer.step(closure)
    assert math.isclose(x.item(), 1, abs_tol=0.01)


def test_what_is_refused():
    layer = flow.nn.Linear(6, 3)
    with pytest.raises(TypeError, match=r"Graph cannot use LBFGS.*written in Python"):
        Train(layer, flow.optim.LBFGS(layer.parameters()))
    with pytest.raises(TypeError, match="needs a closure"):
        flow.optim.LBFGS(layer.parameters()).step()
    with pytest.raises(ValueError, match="exactly one"):
        flow.optim.LBFGS([{"params": [layer.weight]}, {"params": [layer.bias]}])
    with pytest.raises(ValueError, match="'armijo'"):
        flow.optim.LBFGS(layer.parameters(), line_search_fn="armijo")
