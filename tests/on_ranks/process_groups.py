"""`flow.distributed`'s reductions, groups and objects, on three ranks."""

import fractions

import numpy as np
import pytest
from on_ranks.common import RANK

import oneflow as flow
from ofjax.mock_torch.dialect import distributed as mocked

dist = flow.distributed
ROWS = np.array([[6, -1, 3], [12, -2, 7], [5, -4, 7]])
REDUCED = {
    "SUM": ROWS.sum(0),
    "AVG": [7, -2, 5],
    "PRODUCT": ROWS.prod(0),
    "MIN": ROWS.min(0),
    "MAX": ROWS.max(0),
    "BAND": np.bitwise_and.reduce(ROWS),
    "BOR": np.bitwise_or.reduce(ROWS),
    "BXOR": np.bitwise_xor.reduce(ROWS),
}


def own():
    return flow.tensor(ROWS[RANK])


@pytest.mark.parametrize("name", REDUCED)
def test_each_reduction(name):
    op, everywhere, on_one, part = dist.ReduceOp[name], own(), own(), flow.tensor([0])
    work = dist.all_reduce(everywhere, op, async_op=True)
    assert work.wait() and work.is_completed()
    assert dist.reduce(on_one, 1, op) is None
    dist.reduce_scatter_tensor(part, own(), op, dist.group.WORLD)
    assert everywhere.tolist() == list(REDUCED[name]) and part.item() == REDUCED[name][RANK]
    assert on_one.tolist() == list(REDUCED[name] if RANK == 1 else ROWS[RANK])


def test_floats_are_averaged_exactly_and_have_no_bits():
    dist.all_reduce(x := own().double(), dist.ReduceOp.AVG)
    np.testing.assert_allclose(x.numpy(), ROWS.mean(0))
    with pytest.raises(TypeError, match="BOR"):
        dist.all_reduce(x, dist.ReduceOp.BOR)


def test_collectives_on_single_tensors():
    dist.all_gather_into_tensor(flat := flow.zeros(9, dtype=flow.int64), own()[None])
    dist.all_to_all_single(column := flow.zeros(3, dtype=flow.int64), own())
    assert (flat.tolist(), column.tolist()) == (ROWS.ravel().tolist(), ROWS[:, RANK].tolist())
    with pytest.raises(NotImplementedError, match="equal parts"):
        dist.all_to_all_single(column, own(), [2, 1, 0])


def test_a_group_leaves_the_other_ranks_alone():
    outer = dist.new_group([2, 0])
    assert (dist.get_rank(outer), dist.get_world_size(outer)) == [(0, 2), (-1, -1), (1, 2)][RANK]
    assert (dist.get_global_rank(outer, 1), dist.get_group_rank(outer, 2)) == (2, 1)
    total, copied, part, rows, objects = own(), own(), own(), [own(), own()], [None, None]
    dist.all_reduce(total, group=outer)
    dist.broadcast(copied, group=outer, group_src=1)
    dist.all_gather(rows, own(), outer)
    dist.scatter(part, [own() + 1, own() + 2] if RANK == 2 else None, 2, outer)
    dist.all_gather_object(objects, RANK, outer)
    dist.broadcast_object_list(message := [RANK], 2, outer)
    dist.barrier(outer)
    found = flow.stack([total, copied, *rows, part]).numpy()
    if RANK == 1:
        assert (found == ROWS[1]).all() and (objects, message) == ([None, None], [1])
        with pytest.raises(ValueError, match="include the caller"):
            flow.comm.all_reduce(total, ranks=[0, 2])
    else:
        expected = [ROWS[0] + ROWS[2], ROWS[2], ROWS[0], ROWS[2], ROWS[2] + 1 + RANK // 2]
        assert (found == expected).all() and (objects, message) == ([0, 2], [2])
        with pytest.raises(RuntimeError, match="rank 1 is not among"):
            dist.broadcast(copied, 1, outer)


def test_objects_of_any_size():
    objects = [{"a": fractions.Fraction(1, 3)}, "b" * 1000, None]
    dist.all_gather_object(everywhere := [0] * 3, objects[RANK])
    dist.gather_object(objects[RANK], on_one := [0] * 3 if RANK == 1 else None, dst=1)
    dist.broadcast_object_list(copied := [RANK, own()], src=2)
    dist.scatter_object_list(part := [0], objects if RANK == 0 else None)
    assert everywhere == objects and on_one == (objects if RANK == 1 else None)
    assert (copied[0], copied[1].tolist(), part) == (2, list(ROWS[2]), [objects[RANK]])


def test_the_mock_is_initialized_only_when_asked():
    assert not mocked.is_initialized()
    with pytest.raises(RuntimeError, match="rank 0 of 2"):
        mocked.init_process_group("gloo", rank=0, world_size=2)
    with pytest.raises(ValueError, match="mpi"):
        mocked.init_process_group("mpi")
    mocked.init_process_group("GLOO", rank=RANK, world_size=3)
    mocked.destroy_process_group(dist.new_group())
    assert mocked.is_initialized() and mocked.get_backend() == "gloo"
    mocked.destroy_process_group()
    assert not mocked.is_initialized()
