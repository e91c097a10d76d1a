"""What the op tables cannot show: NumPy sharing, protocols, copies and printing."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import oneflow as flow
from support import Spent, as_graph, assert_close


def test_numpy_shares_memory_both_ways(executor):
    x = flow.zeros(2, 3)
    array, column = x.numpy(), x[:, 1].numpy()
    array[0] = 1
    before = x * 1
    x.add_(1)
    x[1].mul_(5)
    column += 100
    assert x.tolist() == array.tolist() == [[2, 102, 2], [5, 105, 5]]
    assert before.tolist() == [[1, 1, 1], [0, 0, 0]]


@pytest.mark.parametrize("part", [np.s_[:], np.s_[::-1, 1:], np.s_[:, 0], np.s_[1, 1, ...]])
def test_from_numpy_shares_any_strided_array(part):
    whole = np.arange(6.0).reshape(2, 3)
    expected, x = whole.copy(), flow.from_numpy(whole[part])
    expected[part] = 2 * (expected[part] + 1)
    whole[part] += 1
    x[...].mul_(2)
    assert whole.tolist() == expected.tolist()


@pytest.mark.parametrize(
    "view, written",
    [
        (lambda x: x.diagonal(), [0, 4, 8]),
        (lambda x: x[1].unfold(0, 1, 2), [3, 5]),
        (lambda x: x.as_strided((2, 2), (3, 1), 4), [4, 5, 7, 8]),
    ],
)
def test_numpy_shares_every_kind_of_view(view, written):
    x = flow.zeros(3, 3)
    view(x).numpy()[...] = 1
    assert x.flatten().nonzero().flatten().tolist() == written


def test_from_numpy_keeps_the_strides():
    array = np.zeros((2, 3))
    turned = flow.from_numpy(array.T)
    turned.contiguous().add_(1)
    turned.t().view(-1).numpy()[1] = 5
    assert (turned.stride(), array.tolist()) == ((1, 3), [[0, 5, 0], [0, 0, 0]])


def test_threads_may_call_numpy_at_once():
    x, interval = flow.ones(2), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(3) as pool:
            sums = pool.map(lambda _: sum(x.numpy().sum() for _ in range(2000)), range(3))
            assert list(sums) == [4000] * 3
    finally:
        sys.setswitchinterval(interval)


def test_a_write_through_a_dropped_array_stays_and_the_sharing_ends():
    x = flow.zeros(2)
    x.numpy()[1:][0] = 4
    with Spent() as spent:
        x.add_(1)
    assert spent.numpy_ops == 0
    assert x.tolist() == [1, 5]


def test_everything_else_copies_a_numpy_array(executor):
    raw = np.zeros(4096 + 16, "f4")
    aligned = raw[-raw.ctypes.data % 64 // 4 :][:4096]  # XLA would share such a buffer.
    copies = [flow.tensor(aligned), flow.Tensor(aligned), flow.ones(4096).copy_(aligned)]
    copies += [flow.zeros(4096) + aligned, flow.from_numpy(aligned).clone()]
    copies += [flow.from_numpy(aligned)[flow.arange(4096)], flow.from_numpy(aligned)[1:] * 1]
    aligned[:] = 1
    assert [tensor.sum().item() for tensor in copies] == [0] * len(copies)


def test_as_tensor_copies_only_to_convert():
    array = np.zeros(1, "f4")
    shared, converted = flow.as_tensor(array), flow.as_tensor(array, flow.float64)
    array[0] = 1
    assert (shared.item(), converted.item(), converted.dtype) == (1, 0, flow.float64)
    assert flow.as_tensor(shared) is shared


def test_a_graph_rereads_and_writes_shared_memory():
    array = np.ones(2, "f4")
    shared = flow.from_numpy(array)
    graph = as_graph(lambda x: shared.add_(x) * 1)
    graph(flow.ones(2))
    array[0] = 10
    assert graph(flow.ones(2)).tolist() == array.tolist() == [11, 3]


def test_numpy_takes_a_tensor_that_requires_grad_and_bfloat16():
    assert flow.ones(1, requires_grad=True).numpy().tolist() == [1]
    half = flow.tensor([1.5], dtype=flow.bfloat16)
    assert (half.numpy().dtype, half.tolist(), np.array(half).dtype) == ("f4", [1.5], "f4")


@pytest.mark.parametrize(
    "data, dtype",
    [
        (np.ones(2), flow.float64),
        (np.ones(2, ">i4"), flow.int32),
        ([np.float64(1)], flow.float32),
        ([np.ones(2, "i4")], flow.int32),
        ([flow.tensor(1), flow.tensor(2)], flow.int64),
        ([], flow.float32),
    ],
)
def test_the_dtype_of_data(data, dtype):
    assert flow.tensor(data).dtype is dtype


def test_int64_stays_exact(executor):
    ids = [2**53 + 1, -(2**40)]
    assert (flow.tensor(ids) * 3 + (2**60 + 1)).tolist() == [3 * i + 2**60 + 1 for i in ids]


def test_the_old_constructors():
    assert (flow.Tensor(2, 3).shape, flow.Tensor().shape) == ((2, 3), (0,))
    assert flow.Tensor(np.ones(1, "i4")).dtype is flow.float32
    assert flow.ones(1).type(flow.LongTensor).type() == "oneflow.LongTensor"
    assert flow.ones(1).type("oneflow.BoolTensor").dtype is flow.bool
    assert not isinstance(flow.ones(1), flow.LongTensor)


def test_numpy_on_the_left_of_an_operator():
    w = flow.tensor([1.0, 2.0], requires_grad=True)
    scaled = np.float64(4) * w
    assert (scaled.dtype, scaled.requires_grad) == (flow.float32, True)
    product = np.array([2.0, 3.0]) * w
    assert (type(product), product.tolist()) == (np.ndarray, [2, 6])


def test_python_protocols():
    x = flow.tensor([[1, 2], [3, 4]])
    assert (len(x), len(x[0, 0]), [row.tolist() for row in x]) == (2, 0, [[1, 2], [3, 4]])
    assert (int(x[1, 0]), float(x[0, 1]), "abc"[x[0, 0]], 3 in x, 5 in x) == (
        3,
        2,
        "b",
        True,
        False,
    )
    assert (f"{x.float().mean():.2f}", f"{x.sum()}", x == "text") == ("2.50", "10", False)
    with pytest.raises(RuntimeError, match=r"\(2, 2\) is ambiguous"):
        bool(x)
    with pytest.raises(RuntimeError, match=r"\(2, 2\)"):
        x.item()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_keep_class_flags_and_attributes_but_not_memory(duplicate):
    weight = flow.nn.Parameter(flow.ones(2, dtype=flow.bfloat16))
    weight.tag = "decayed"
    twin = duplicate(weight)
    twin.data.add_(1)
    assert (type(twin), twin.dtype, twin.tag) == (flow.nn.Parameter, flow.bfloat16, "decayed")
    assert (twin.tolist(), weight.tolist()) == ([2, 2], [1, 1])
    twin.sum().backward()
    assert (twin.grad.tolist(), weight.grad) == ([1, 1], None)


def test_data_may_change_shape_and_older_views_keep_the_old_elements():
    weight = flow.nn.Parameter(flow.ones(2))
    head = weight[:1]
    weight.data = flow.zeros(3, dtype=flow.float64)
    weight.sum().backward()
    assert (weight.grad.dtype, weight.grad.tolist(), head.tolist()) == (flow.float64, [1] * 3, [1])


def test_viewing_a_view_over_and_over_keeps_the_chain_short():
    x = flow.arange(600.0).view(300, 2)
    for _ in range(299):
        x = x[1:]
    assert len(x._view.steps) == 2
    assert_close(x, [[598, 599]])


# As OneFlow 0.9.0 prints them.
PRINTED = [
    (lambda: flow.tensor(1.0), "tensor(1., dtype=oneflow.float32)"),
    (lambda: flow.zeros(0, 3), "tensor([], size=(0, 3), dtype=oneflow.float32)"),
    (lambda: flow.tensor([-3, 2]), "tensor([-3,  2], dtype=oneflow.int64)"),
    (lambda: flow.tensor([False, True]), "tensor([False,  True], dtype=oneflow.bool)"),
    (lambda: flow.tensor([1e-6, 1]), "tensor([1.0000e-06, 1.0000e+00], dtype=oneflow.float32)"),
    (
        lambda: flow.tensor([[1, 2.5, -3], [4, 5, 6]], requires_grad=True),
        "tensor([[ 1.0000,  2.5000, -3.0000],\n"
        "        [ 4.0000,  5.0000,  6.0000]], dtype=oneflow.float32,\n"
        "       requires_grad=True)",
    ),
    (
        lambda: flow.ones(2, 1, 2, requires_grad=True).relu(),
        "tensor([[[1., 1.]],\n\n"  # Matrices stand a line apart.
        "        [[1., 1.]]], dtype=oneflow.float32, grad_fn=<relu_backward>)",
    ),
    (
        lambda: flow.arange(2000.0),
        "tensor([0.0000e+00, 1.0000e+00, 2.0000e+00,  ..., 1.9970e+03, 1.9980e+03,\n"
        "        1.9990e+03], dtype=oneflow.float32)",
    ),
    (
        lambda: flow.zeros(2000, 1),
        "tensor([[0.],\n        [0.],\n        [0.],\n        ...,\n"
        "        [0.],\n        [0.],\n        [0.]], dtype=oneflow.float32)",
    ),
]


@pytest.mark.parametrize("make, text", PRINTED)
def test_repr(make, text):
    assert repr(make()) == text


def test_print_options():
    flow.set_printoptions(precision=1, threshold=3, edgeitems=1)
    try:
        assert repr(flow.arange(5) / 4) == "tensor([0.,  ..., 1.], dtype=oneflow.float32)"
        assert repr(flow.tensor([0.26])) == "tensor([0.3], dtype=oneflow.float32)"
    finally:
        flow.set_printoptions(profile="default")


def test_the_default_dtype_is_that_of_new_floats():
    flow.set_default_tensor_type(flow.DoubleTensor)
    try:
        made = [flow.tensor([1.0]), flow.Tensor(1), flow.rand(1), flow.nn.Linear(1, 1).bias]
        assert {tensor.dtype for tensor in made} == {flow.get_default_dtype()} == {flow.float64}
        assert flow.tensor(1j).dtype is flow.complex128
    finally:
        flow.set_default_dtype(flow.float32)
    with pytest.raises(TypeError, match="int64"):
        flow.set_default_dtype(flow.int64)


def test_named_results_print_as_in_oneflow():
    assert repr(flow.tensor([1, 3]).max(0)).splitlines() == [
        "oneflow.return_types.max(",
        "values=tensor(3, dtype=oneflow.int64),",
        "indices=tensor(1, dtype=oneflow.int64))",
    ]


def test_assert_close():
    x = flow.tensor([1.0, 2.0])
    flow.testing.assert_close({"a": [x + 1e-6, 3]}, {"a": [x, 3]})
    flow.testing.assert_close(x.double(), x.numpy(), check_dtype=False)
    for actual, expected, message in [
        ([x.double()], [x], "in item 0, the dtype"),
        (x[None], x, "the shape"),
        ({"a": x}, {"b": x}, "the items"),
        (2**60, 2**60 + 1, "1 of 1"),
    ]:
        with pytest.raises(AssertionError, match=message):
            flow.testing.assert_close(actual, expected)


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
def test_float8_rounds_as_in_pytorch(name):
    def facts(lib):
        x, limits = (
            lib.tensor([0.3, -17.0, 1e-3]).to(getattr(lib, name)),
            lib.finfo(getattr(lib, name)),
        )
        window = x.as_strided((2,), (1,), 1).float().tolist()
        return window, x.view(lib.uint8).tolist(), limits.max, limits.eps, limits.smallest_normal

    assert facts(flow) == facts(torch)


def test_dtypes_are_promoted_without_an_op():
    assert flow.promote_types(flow.uint8, flow.int8) is flow.int16
    assert flow.result_type(flow.ones(1).half(), flow.tensor(1.0).double()) is flow.float16


def test_the_default_device_nests():
    flow.set_default_device("meta")
    try:
        with flow.device("cpu"):
            assert not flow.randn(1).is_meta
        assert flow.tensor(1).is_meta and flow.get_default_device() == flow.device("meta")
    finally:
        flow.set_default_device(None)
    with pytest.raises(RuntimeError, match="not on 'mps'"):
        flow.ones(1, device=flow.device("mps"))
