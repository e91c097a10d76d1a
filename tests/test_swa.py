import numpy as np
import pytest
import torch

import oneflow as flow
from support import as_graph, assert_close, assert_same_state

swa = flow.optim.swa_utils


def normed(lib):
    return lib.nn.Sequential(lib.nn.Linear(3, 2), lib.nn.BatchNorm1d(2, momentum=0.3))


@pytest.mark.parametrize("use_buffers", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        lambda swa: {"avg_fn": lambda average, new, count: average + (new - average) / (count + 2)},
        lambda swa: {"avg_fn": swa.get_ema_avg_fn(0.75)},
        lambda swa: {"multi_avg_fn": swa.get_ema_multi_avg_fn(0.75)},
        lambda swa: {"avg_fn": swa.get_swa_avg_fn()} if swa is torch.optim.swa_utils else {},
    ],
)
def test_averaging_and_new_statistics_match_pytorch(options, use_buffers):
    def average(lib):
        rng, model, utilities = np.random.default_rng(0), normed(lib), lib.optim.swa_utils
        averaged = utilities.AveragedModel(
            model, "cpu", use_buffers=use_buffers, **options(utilities)
        )
        batches = [lib.tensor(rng.standard_normal((4, 3), "f4")) for _ in range(3)]
        for batch in batches:
            for param in model.parameters():
                param.data = lib.tensor(rng.standard_normal(tuple(param.shape), "f4"))
            model(batch)
            averaged.update_parameters(model)
        return averaged.eval(), batches

    (ours, batches), (theirs, their_batches) = average(flow), average(torch)
    assert_same_state(ours, theirs)
    swa.update_bn([(batch, "label") for batch in batches], ours, "cpu")
    torch.optim.swa_utils.update_bn(their_batches, theirs)
    assert_same_state(ours, theirs)
    assert (ours.training, ours.module[1].momentum) == (False, 0.3)
    assert_close(ours(batches[0]), theirs(their_batches[0]))


def test_a_graph_can_update_the_average():
    layer = flow.nn.Linear(1, 1)
    averaged = swa.AveragedModel(layer)
    update = as_graph(lambda: averaged.update_parameters(layer))
    for value in (1, 2, 6):
        flow.nn.init.constant_(layer.weight, value)
        update()
    assert (averaged.module.weight.item(), averaged.n_averaged.item()) == (3, 3)


def test_failures_leave_the_model_usable():
    averaged = swa.AveragedModel(normed(flow)).eval()
    with pytest.raises(ValueError, match=r"parameters of shapes.*\(1, 1\)"):
        averaged.update_parameters(flow.nn.Linear(1, 1))
    with pytest.raises(RuntimeError):
        swa.update_bn([flow.ones(4, 5)], averaged)
    assert averaged.n_averaged.item() == 0
    assert (averaged.training, averaged.module[1].momentum) == (False, 0.3)
