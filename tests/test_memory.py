"""What a tensor says of its memory, and sharing that memory with other libraries."""

import copy
import ctypes
import tracemalloc

import numpy as np
import pytest
import torch

import oneflow as flow


def test_a_view_knows_its_storage():
    x = flow.zeros(2, 3)
    assert (x[1].is_view(), x.is_view(), x.clone().is_view()) == (True, False, False)
    assert x[1].data_ptr() - x.data_ptr() == 12
    assert x.clone().data_ptr() != x.data_ptr() == x[1].storage().data_ptr()
    assert (x[1].storage().size(), x[1].storage().nbytes()) == (6, 24)
    assert (x.get_device(), x.is_cpu, x.pin_memory().is_pinned()) == (-1, True, False)


def test_an_address_is_real_and_lasts_as_long_as_the_tensor():
    x = flow.arange(3.0) * 2
    memory, twin = (ctypes.c_float * 3).from_address(address := x.data_ptr()), x.clone()
    assert list(memory) == [0, 2, 4]
    x.add_(1)
    assert (x.data_ptr(), list(memory), twin.tolist()) == (address, [1, 3, 5], [0, 2, 4])
    memory[0] = 9
    assert (x + 0).tolist() == [9, 3, 5] and x.numpy().ctypes.data == address
    assert x[:0].data_ptr() == x.to("meta").data_ptr() == 0


@pytest.mark.usefixtures("cuda")
def test_the_address_of_a_gpu_tensor_has_a_copy():
    x = flow.arange(3.0).cuda()
    assert ctypes.c_float.from_address(x[2].data_ptr()).value == 2
    assert x.clone().data_ptr() != x.data_ptr() == x.untyped_storage().data_ptr()


@pytest.mark.parametrize("shared", [False, True])
def test_a_file_as_a_storage(tmp_path, shared):
    np.arange(4, dtype=np.int16).tofile(path := tmp_path / "data")
    part = flow.UntypedStorage.from_file(path, shared, nbytes=8)[2:6]
    assert flow.asarray(part, dtype=flow.uint8).view(dtype=flow.int16).tolist() == [1, 2]
    flow.asarray(part, dtype=flow.uint8).zero_()
    assert np.fromfile(path, np.int16).tolist() == ([0, 0, 0, 3] if shared else [0, 1, 2, 3])
    with pytest.raises(RuntimeError, match="has 8 bytes, and not 9"):
        flow.UntypedStorage.from_file(path, nbytes=9)


def test_asarray_copies_as_asked():
    array = np.zeros(1, np.float32)
    shared, copied = flow.asarray(array), flow.asarray(array, copy=True)
    array += 1
    assert (shared.item(), copied.item(), shared.nbytes, shared.itemsize) == (1, 0, 4, 4)
    with pytest.raises(ValueError, match="without a copy"):
        flow.asarray(array, dtype=flow.float64, copy=False)


def test_a_subclass_shares_the_elements_and_the_history():
    class Image(flow.Tensor):
        pass

    x = flow.ones(1, requires_grad=True)
    (image := (x * 2).as_subclass(Image)).backward()
    assert (type(image), x.grad.item()) == (Image, 2)


def test_a_shallow_copy_shares_the_elements():
    x = flow.nn.Parameter(flow.zeros(2))
    twin = copy.copy(x)
    twin.data.add_(1)
    assert (x.tolist(), type(twin), twin.requires_grad) == ([1, 1], type(x), True)


def test_memory_is_shared_with_pytorch_numpy_and_buffers():
    theirs = torch.zeros(2, 3, requires_grad=True)
    flow.utils.tensor.from_torch(theirs)[0].add_(1)
    flow.from_dlpack(theirs.detach().t())[2].add_(2)
    assert theirs.tolist() == [[1, 1, 3], [0, 0, 2]]

    ours = flow.zeros(2)
    flow.utils.tensor.to_torch(ours).add_(1)
    torch.utils.dlpack.from_dlpack(flow.to_dlpack(ours)).add_(1)
    assert (
        ours.tolist()
        == np.from_dlpack(ours).tolist()
        == flow.from_dlpack(flow.to_dlpack(ours)).tolist()
        == [2, 2]
    )
    assert torch.from_dlpack(ours.bfloat16()).dtype is torch.bfloat16

    buffer = bytearray(4)
    flow.frombuffer(buffer, flow.uint8, count=2, offset=1).fill_(7)
    assert list(buffer) == [0, 7, 7, 0]


def test_reshaping_a_parameter_in_place_needs_no_grad():
    weight = flow.nn.Parameter(flow.ones(2))
    with pytest.raises(RuntimeError, match="no_grad"):
        weight.unsqueeze_(0)
    with flow.no_grad():
        weight.unsqueeze_(0)
    (weight * 2).sum().backward()
    assert weight.grad.tolist() == [[2, 2]]


def test_the_numpy_dtype_of_a_dtype():
    assert flow.framework.dtype.convert_oneflow_dtype_to_numpy_dtype(flow.half) is np.float16


@pytest.mark.parametrize(
    "make",
    [
        lambda: flow.zeros(10**13),
        lambda: flow.randn(10**10, 10**10),
        lambda: flow.arange(10**13),
        lambda: flow.randperm(10**13),
        lambda: flow.eye(10**7),
        lambda: flow.ones(10**7, 1) @ flow.ones(1, 10**7),
        lambda: flow.ones(1).repeat(10**13),
        lambda: flow.nn.Linear(10**7, 10**7),
        lambda: flow.nn.functional.one_hot(flow.tensor([0]), 10**13),
        lambda: flow.nn.functional.pad(flow.ones(1), (0, 10**13)),
    ],
)
def test_an_absurd_size_raises_at_the_call(make):
    with pytest.raises(MemoryError, match=r"[\d,]+ [MT]iB"):
        make()
    assert flow.ones(1).expand(10**13)[-1].item() == 1


def peak_bytes(work):
    """The most that NumPy takes on a second run, when nothing is traced."""
    with flow.engine.use_executor("numpy"):
        work()
        tracemalloc.start()
        try:
            work()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


def test_a_row_is_read_and_written_without_a_copy_of_the_table():
    array = np.arange(2**20, dtype="f").reshape(1024, 1024)
    own, shared = flow.tensor(array), flow.from_numpy(array)

    def work():
        assert own[5].numpy()[1] == 5121
        assert shared[flow.tensor([1, 2]) + 1][:, 0].tolist() == [2048, 3072]
        assert shared.index_select(0, flow.tensor([3]))[0, 0].item() == 3072
        own[7] = 1
        assert own[7].sum().item() == 1024

    assert peak_bytes(work) < array.nbytes / 8


def test_an_array_from_numpy_does_not_change_a_clone_or_a_queued_op():
    x = flow.tensor([1.0, 2.0])
    twin, doubled = x.clone(), x * 2
    x.numpy()[:] = 0
    assert (x.tolist(), twin.tolist(), doubled.tolist()) == ([0, 0], [1, 2], [2, 4])


def test_each_row_adds_its_gradient_to_its_own_part():
    x = flow.ones(4, 3, requires_grad=True)
    rows = [*x.unbind(0), x[1:3].t()[1], x[2].expand(2, 3)]
    with flow.profiler.profile() as profiled:
        sum(row.sum() * (i + 1) for i, row in enumerate(rows)).backward()
        assert x.grad.tolist() == [[1, 1, 1], [2, 7, 2], [15, 20, 15], [4, 4, 4]]
    assert "add_backward" in str(profiled.key_averages())


@pytest.mark.parametrize("name", ["gather", "scatter", "scatter_add"])
def test_an_expanded_index_moves_whole_rows(name):
    def outcome(framework):
        x, source = (framework.arange(n * 3.0).reshape(n, 3).requires_grad_() for n in (4, 2))
        index = framework.tensor([[3], [1]]).expand(2, 3)
        y = getattr(x, name)(0, index, *[source] * (name != "gather"))
        y.square().sum().backward()
        return y.tolist(), x.grad.tolist()

    assert outcome(flow) == outcome(torch)
