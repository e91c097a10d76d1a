"""Small things that OneFlow's own projects rely on."""

import importlib
import importlib.metadata
import os
import pkgutil
import time
import unittest

import pytest

import oneflow as flow
import oneflow.unittest
from support import assert_close

nn = flow.nn


def test_an_unknown_print_profile_is_passed_over():
    try:
        flow.set_printoptions(precision=2, profile="long")
        assert repr(flow.ones(1) / 3).startswith("tensor([0.33],")
    finally:
        flow.set_printoptions(profile="default")


def test_the_version_is_the_apis_and_the_package_has_its_own():
    assert flow.__version__.startswith("1.0.")
    assert flow.ofjax_version == importlib.metadata.version("ofjax")


def test_a_graphs_module_is_no_proxy():
    graph = nn.Graph()
    graph.layer = nn.ReLU()
    assert not isinstance(graph.layer, nn.graph.proxy.ProxyModule)


def test_a_permuted_global_tensor_can_be_viewed():
    x = flow.arange(6).view(2, 3).to_global(flow.placement("cpu", [0]), flow.sbp.broadcast)
    assert x.t().view(6).tolist() == [0, 3, 1, 4, 2, 5]


def test_a_test_is_skipped_unless_the_job_has_its_size():
    class Case(flow.unittest.TestCase):
        test_one = flow.unittest.skip_unless_1n1d()(lambda self: None)
        test_two = flow.unittest.skip_unless_1n2d()(lambda self: None)

    result = unittest.defaultTestLoader.loadTestsFromTestCase(Case).run(unittest.TestResult())
    assert [case.id().rpartition(".")[2] for case, _ in result.skipped] == ["test_two"]


def test_a_parameter_subclass_passes_its_data_from_new_or_from_init():
    class Frozen(nn.Parameter):
        def __new__(cls, data, tag):
            self = super().__new__(cls, 2 * data, requires_grad=False)
            self.tag = tag
            return self

    class Full(nn.Parameter):
        def __init__(self, size, value):
            super().__init__(flow.full((size,), value))

    class Plain(nn.Parameter):
        def __new__(cls, *args):
            return super().__new__(cls)

    assert Plain(flow.ones(1)).tolist() == [1]
    frozen, full = Frozen(flow.ones(1), tag="a"), Full(1, 3.0)
    assert (frozen.tolist(), frozen.requires_grad, frozen.tag) == ([2], False, "a")
    assert (full.tolist(), full.requires_grad) == ([3], True)


def test_each_optimizers_file_has_its_class():
    for file in pkgutil.iter_modules(nn.optimizer.__path__):
        module = importlib.import_module(f"oneflow.nn.optimizer.{file.name}")
        names = {name.lower() for name, item in vars(module).items() if isinstance(item, type)}
        assert file.name.replace("_", "") in names or file.name == "swa_utils"


def test_autocast_can_be_set_without_a_block(cuda):
    x = flow.ones(2, 2, device="cuda")
    try:
        flow.set_autocast_enabled(True)
        dtypes = [(x @ x).dtype]
        flow.set_autocast_gpu_dtype(flow.bfloat16)
        flow.set_autocast_cpu_dtype(flow.float16)
        flow.set_autocast_cache_enabled(True)
        flow.clear_autocast_cache()
        with flow.autocast("cpu"):
            dtypes += [(x @ x).dtype, (x.cpu() @ x.cpu()).dtype]
    finally:
        flow.set_autocast_enabled(False)
        flow.set_autocast_gpu_dtype(flow.float16)
        flow.set_autocast_cpu_dtype(flow.bfloat16)
    assert [*dtypes, (x @ x).dtype] == [flow.float16, flow.bfloat16, flow.float16, flow.float32]
    assert not flow.is_autocast_cache_enabled()


def test_deterministic_algorithms_are_the_switch_of_cudnn(monkeypatch):
    monkeypatch.setattr(flow.backends.cudnn, "deterministic", False)
    flow.use_deterministic_algorithms(True)
    assert flow.backends.cudnn.deterministic and flow.are_deterministic_algorithms_enabled()


def test_a_dependency_changes_no_value():
    x = flow.ones(2)
    assert nn.functional.depend(x, [x * 2]).tolist() == [1, 1]
    with pytest.raises(TypeError, match="expected a tensor"):
        nn.functional.depend(x, 1)


def test_booleans_are_their_own_signs():
    assert flow.tensor([True, False]).sign().tolist() == [True, False]


def test_a_window_takes_a_placement():
    window = flow.hann_window(4, placement=flow.placement("cpu", [0]), sbp=flow.sbp.split(0))
    assert (window.sbp, window.tolist()) == ((flow.sbp.split(0),), [0, 0.5, 1, 0.5])


def test_private_attributes_that_libraries_read():
    layer = nn.LSTM(2, 3, bidirectional=True)
    pairs = zip(layer._flat_weights_names, layer._flat_weights)
    assert dict(pairs) == dict(layer.named_parameters())
    optimizer = flow.optim.SGD(layer.parameters(), lr=0.5)
    assert flow.optim.lr_scheduler.ReduceLROnPlateau(optimizer)._last_lr == [0.5]


def test_an_absent_name_points_to_the_manual():
    for owner, name in [(flow, "remat"), (nn, "AllReduce"), (flow.ones(1), "global_id")]:
        with pytest.raises(AttributeError, match=rf"no attribute '{name}'.*compatibility\.md"):
            getattr(owner, name)


def test_an_average_of_many_tensors():
    averages = [flow.ones(2), nn.Parameter(flow.zeros(1))]
    flow._C.multi_tensor_yolov5_weight_update(averages, [flow.zeros(2), flow.ones(1)], 0.75)
    assert [average.tolist() for average in averages] == [[0.75, 0.75], [0.25]]
    with pytest.raises(RuntimeError, match=r"shapes \[\(2,\), \(1,\)\], and the tensors \[\]"):
        flow._C.multi_tensor_yolov5_weight_update(averages, [], 0.75)


def test_data_parallel_moves_its_inputs_to_one_device(cuda):
    layer, x = nn.Linear(2, 1), flow.ones(3, 2)
    wanted, wrapped = layer(x).tolist(), nn.DataParallel(layer, [0], output_device="cpu")
    assert wrapped.module.weight.is_cuda and not wrapped(x).is_cuda
    assert_close(wrapped(x), wanted)
    with pytest.raises(NotImplementedError, match=r"device_ids=\[0, 1\]"):
        nn.DataParallel(layer, [0, 1])


def test_a_named_tree_of_arguments():
    tree = flow.framework.args_tree.ArgsTree((5, {"key": [None]}), gen_name=True, root_prefix="in")
    names = ["in_0", "in.0_1", "in.1_2", "in.1.0_key", "in.1.0.0_4"]
    assert [name for name, _ in tree.iter_named_nodes()] == names
    assert tree.map_leaf(lambda node: node.global_index()) == (1, {"key": [4]})


def test_grouped_parameters_are_the_trained_ones():
    layer = nn.Linear(2, 1)
    group = nn.utils.ContiguousParamsGroup([[layer.weight], [layer.bias.requires_grad_(False)]])
    group.grouped_parameters_grad[0].add_(3)
    assert group.grouped_parameters == [layer.weight] and layer.weight.grad.tolist() == [[3, 3]]
    assert nn.utils.parameters_grouping.numel_in_bucket(layer.weight) == 128


def _worker(index, queue, how):
    queue.put(flow.full((2,), index))
    if index and how == "raises":
        raise KeyError("in the worker")
    if index and how == "exits":
        os._exit(3)
    if how != "ends":
        time.sleep(600)


@pytest.mark.slow
def test_spawn_waits_for_all_or_ends_all():
    mp = flow.multiprocessing
    queue = mp.get_context("spawn").SimpleQueue()
    mp.spawn(_worker, (queue, "ends"), nprocs=2)
    assert sorted(queue.get().tolist() for _ in range(2)) == [[0, 0], [1, 1]]
    with pytest.raises(mp.ProcessRaisedException, match=r"(?s)process 1 raised.*in the worker"):
        mp.spawn(_worker, (queue, "raises"), nprocs=2)
    with pytest.raises(mp.ProcessExitedException, match="process 1 ended with exit code 3"):
        mp.spawn(_worker, (queue, "exits"), nprocs=2)
