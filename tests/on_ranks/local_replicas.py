"""`flow.comm`, `DistributedDataParallel` and `SyncBatchNorm`, on two ranks."""

import copy
import fractions
import io
import pickle

import numpy as np
import pytest
from on_ranks.common import FIRST, RANK, B, normal

import oneflow as flow
from ofjax.core.spmd.object_broadcast import done_by
from ofjax.engine.spmd import collectives
from support import Spent, assert_close, assert_same_state, classifier, train_step

nn, comm = flow.nn, flow.comm


def own(*offsets):
    return flow.tensor([10.0 * RANK + offset for offset in offsets])


def of_both(tensor):
    comm.all_gather(both := [None, None], tensor)
    return [each.tolist() for each in both]


def test_the_collectives_under_pytorchs_names():
    dist, x, rows = flow.distributed, own(1), [own(0), own(0)]
    dist.all_reduce(x, dist.ReduceOp.SUM)
    dist.reduce(x, 1)
    dist.broadcast(x, 1)
    assert x.tolist() == [24]
    dist.all_gather(rows, own(1))
    dist.reduce_scatter(x, rows)
    assert x.tolist() == [[2], [22]][RANK]
    dist.all_to_all(rows, [own(1), own(2)])
    assert flow.cat(rows).tolist() == [1 + RANK, 11 + RANK]
    dist.gather(own(3), rows, dst=1)
    dist.send(rows[0], 0) if RANK else dist.recv(rows[0], 1)
    assert rows[0].tolist() == [3]


def test_an_array_from_a_file_names_its_byte_order_on_one_rank_alone():
    dtype = np.dtype("f4").newbyteorder("<") if RANK else np.dtype("f4")
    x = flow.from_numpy(np.ones(173, dtype))
    comm.all_reduce(x)
    assert x.tolist() == [2] * 173


def test_queries():
    assert (flow.distributed.get_rank(), flow.env.get_local_rank()) == (RANK, RANK)
    assert (flow.distributed.get_world_size(), flow.env.get_node_size()) == (2, 1)
    assert flow.framework.check_point_v2._broadcast_py_object({"rank": RANK}, 1) == {"rank": 1}
    assert list(flow.utils.data.DistributedSampler(range(4), shuffle=False)) == [RANK, RANK + 2]
    flow.distributed.barrier()


class Trap:
    """Unpickling one shows in `SPRUNG`."""

    def __reduce__(self):
        return spring, ()


SPRUNG = []


def spring():
    SPRUNG.append(RANK)


@pytest.mark.parametrize(
    "purpose, call",
    [
        ("a load", lambda: flow.load(None, global_src_rank=0)),
        ("global_view.to_global", lambda: flow.utils.global_view.to_global(None, FIRST, B)),
    ],
)
def test_a_rank_does_not_unpickle_an_object_that_it_did_not_ask_for(purpose, call):
    if RANK == 0:
        collectives.broadcast_bytes(b"+" + pickle.dumps(Trap()), 0, purpose)
    else:
        with pytest.raises(pickle.UnpicklingError, match="spring"):
            call()
    assert SPRUNG == []


@pytest.mark.parametrize("options", [{}, {"weights_only": False}])
def test_objects_in_the_users_own_checkpoint_reach_every_rank(options):
    module = nn.Linear(1, 1)
    flow.save([fractions.Fraction(1, 3), module, module.bias], stream := io.BytesIO())
    third, loaded, bias = flow.load(io.BytesIO(stream.getvalue()), global_src_rank=0, **options)
    assert (third, type(loaded), bias.placement) == (fractions.Fraction(1, 3), nn.Linear, FIRST)
    assert bias is loaded.bias and bias.requires_grad


class Picky(ValueError):
    def __init__(self, code, *, reason):
        super().__init__(f"{code}: {reason}")
        self.trap = Trap()


@pytest.mark.parametrize(
    "error", [FileNotFoundError(2, "No such file", "a/b"), KeyError("w"), Picky(3, reason="no")]
)
def test_one_ranks_error_reaches_the_others_without_a_pickle(error):
    def fail():
        raise error

    with pytest.raises(type(error)) as caught:
        done_by(0, fail, "a test")
    assert (str(caught.value), caught.value.args, SPRUNG) == (str(error), error.args, [])


def test_reductions_and_broadcast():
    total, reduced, matrix, scalar = own(1, 2), own(1), own(1, 2, 3, 4).view(2, 2), own(5)[0]
    comm.all_reduce(total), comm.reduce(reduced, 1), comm.broadcast(matrix[:, 1], 1)
    comm.all_reduce(scalar)
    assert (total.tolist(), of_both(reduced), scalar.item()) == ([12, 14], [[1], [12]], 20)
    assert of_both(matrix) == [[[1, 12], [3, 14]], [[11, 12], [13, 14]]]


def test_gathers_and_scatters():
    stacked, part, swapped, gathered = flow.zeros(2, 2), own(0), [own(0), own(0)], [own(0), own(0)]
    comm.all_gather_into_tensor(stacked, own(1, 2))
    assert stacked.tolist() == [[1, 2], [11, 12]]
    comm.reduce_scatter(part, [own(1), own(2)])
    assert of_both(part) == [[12], [14]]
    comm.scatter(part, [own(1), own(2)] if RANK else None, src=1)
    assert of_both(part) == [[11], [12]]
    comm.all_to_all(swapped, [own(1), own(2)])
    assert of_both(flow.cat(swapped)) == [[1, 11], [2, 12]]
    comm.gather(own(3), gathered if RANK else None, dst=1)
    assert of_both(flow.cat(gathered)) == [[0, 0], [3, 13]]


def test_send_and_recv():
    if RANK == 0:
        comm.send(flow.arange(6).view(2, 3).T, 1)
        assert comm.recv(1, (1,), flow.float32, "cpu").tolist() == [17]
    else:
        assert comm.recv(0).tolist() == [[0, 3], [1, 4], [2, 5]]
        comm.send(own(7), 0, send_meta=False)


def test_ddp_trains_as_one_process_on_the_whole_batch():
    x, y = normal(8, 6), flow.arange(8) % 3
    local, model = classifier(), classifier()
    model[0].weight.data += RANK
    model = nn.parallel.DistributedDataParallel(model)
    optimizers = [flow.optim.Adam(each.parameters(), 0.1, eps=1e-3) for each in (local, model)]
    for _ in range(4):
        train_step(local, optimizers[0], x, y)
        with Spent() as spent:
            train_step(model, optimizers[1], x.chunk(2)[RANK], y.chunk(2)[RANK])
        if RANK == 0:
            model(x).sum().item()
    assert spent.communications == 1
    assert_same_state(model, local, 1e-4)
    first, second = of_both(model[0].weight)
    assert first == second


def test_ddp_with_unused_parameters_and_accumulation():
    heads = nn.parallel.DistributedDataParallel(nn.ModuleList(nn.Linear(1, 1) for _ in "ab"))
    for _ in range(2):
        heads[RANK](own(1)).sum().backward()
    assert [head.weight.grad.item() for head in heads] == [1, 11]


def test_ddp_averages_new_parameters_and_gradients_that_are_views():
    model = nn.parallel.DistributedDataParallel(
        nn.Sequential(nn.Linear(1, 1).requires_grad_(False))
    )
    model[0], flat = nn.Linear(1, 1), flow.zeros(3)
    model[0].weight.grad = flat[1:2].view(1, 1)
    model(own(1)).sum().backward()
    assert flat.tolist() == [0, 6, 0]


def test_ddp_shares_buffers_and_lets_one_rank_evaluate():
    norm = nn.parallel.DistributedDataParallel(nn.BatchNorm1d(1, momentum=0.5))
    for _ in range(2):
        norm(own(1, 3).view(2, 1)).sum().backward()
    assert of_both(norm.running_mean) == [[1.5], [6.5]]
    with Spent() as spent, flow.no_grad():
        copy.deepcopy(norm)(own(1, 3).view(2, 1))
        if RANK == 1:
            norm.eval()(own(1).view(1, 1))
    assert (spent.communications, of_both(norm.running_mean)) == (0, [[1.5], [1.5]])


@pytest.mark.parametrize("momentum", [0.1, None])
def test_sync_batch_norm_over_unequal_batches(momentum):
    x, weights, rows = normal(5, 3, 2) + 30, normal(5, 3, 2, seed=1), [slice(2), slice(2, 5)][RANK]
    local = nn.Sequential(nn.BatchNorm1d(3, momentum=momentum))
    synchronized = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(local))
    own_x = x[rows].clone().requires_grad_()
    (expected := local(x.requires_grad_())).backward(weights)
    (result := synchronized(own_x)).backward(weights[rows])
    comm.all_reduce(synchronized[0].weight.grad)
    assert_close(result, expected[rows], 1e-4)
    assert_close(own_x.grad, x.grad[rows], 1e-4)
    assert_close(synchronized[0].weight.grad, local[0].weight.grad, 1e-4)
    assert_same_state(synchronized, local, 1e-4)
