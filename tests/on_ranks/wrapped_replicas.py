"""The mock's `DistributedDataParallel`, on two ranks."""

import copy

import pytest
from on_ranks.common import RANK

import oneflow as flow
from ofjax.mock_torch.dialect.nn.parallel import DistributedDataParallel

nn = flow.nn


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = nn.ParameterList([nn.Parameter(flow.tensor(RANK + 1.0)) for _ in range(3)])
        self.register_buffer("seen", flow.tensor(0.0))

    def forward(self, x, branch=0):
        self.seen += x
        return self.weights[branch] * x


def gradients(model):
    return [None if p.grad is None else p.grad.item() for p in model.parameters()]


def test_it_wraps_rank_zeros_module():
    model = DistributedDataParallel(inner := Branches())
    assert model.module is inner and "module.seen" in model.state_dict()
    assert [p.item() for p in model.parameters()] == [1, 1, 1]


def test_gradients_add_up_without_sync_until_a_pass_averages_them():
    model = DistributedDataParallel(Branches())
    with model.no_sync():
        for _ in range(RANK + 1):
            model(4.0).backward()
    assert gradients(model)[0] == 4 * (RANK + 1)
    model(2.0 * RANK).backward()
    assert gradients(model)[0] == (4 + 8 + 2) / 2


def test_only_a_parameter_that_no_rank_used_has_no_gradient():
    model = DistributedDataParallel(Branches(), find_unused_parameters=True)
    model(2.0, branch=RANK).backward()
    assert gradients(model) == [1, 1, None]


@pytest.mark.parametrize("shares", [True, False])
def test_buffers_follow_rank_zero(shares):
    model = DistributedDataParallel(Branches(), broadcast_buffers=shares)
    for _ in range(2):
        model(RANK + 1.0).backward()
    assert model.module.seen.item() == RANK + 1 + (1 if shares else RANK + 1)


def test_one_rank_may_run_the_inner_module_or_evaluate():
    model = DistributedDataParallel(Branches())
    model(1.0).backward()
    if RANK == 1:
        assert model.module(3.0).item() == 3
        with flow.no_grad():
            assert model.eval()(5.0).item() == 5
    flow.comm.barrier()


def test_what_cannot_be_averaged_is_refused():
    with pytest.raises(NotImplementedError, match="all ranks"):
        DistributedDataParallel(Branches(), process_group=flow.distributed.new_group([0]))
    with pytest.raises(RuntimeError, match="a copy"):
        copy.deepcopy(DistributedDataParallel(Branches()))(1.0)
