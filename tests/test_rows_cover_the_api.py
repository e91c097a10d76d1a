"""Every public op and layer has a row in `op_tables`, or a test that is named here."""

import ast
import functools
import inspect
from pathlib import Path

import pytest

import oneflow as flow
from op_tables import cases

NAMESPACES = ["", "Tensor.", "nn.", "nn.functional.", "_C.", "special.", "linalg.", "fft."]

# What PyTorch cannot judge by its result: draws, state, and questions about a tensor.
TESTED_IN = {
    "test_random.py": """bernoulli bernoulli_ dropout1d dropout3d exponential_ kaiming_normal_
        kaiming_uniform_ manual_seed multinomial normal normal_ orthogonal_ rand rand_like randint
        randint_like randn randn_like random_ randperm trunc_normal_ uniform_ xavier_normal_
        xavier_uniform_""",
    "test_tensor.py": """as_tensor from_numpy get_default_dtype item numpy set_default_dtype
        set_default_tensor_type set_printoptions type promote_types result_type
        get_default_device set_default_device""",
    "test_memory.py": """data_ptr from_dlpack frombuffer get_device is_pinned is_view pin_memory
        storage to_dlpack convert_oneflow_dtype_to_numpy_dtype untyped_storage asarray
        as_subclass""",
    "test_func.py": "vmap",
    "test_compile.py": "compile",
    "test_autograd.py": "backward is_grad_enabled register_hook requires_grad_ retain_grad",
    "test_devices.py": "cpu cuda is_offloaded offload",
    "test_checkpoints.py": "dtypes load save",
    "test_readers.py": """CoinFlip CropMirrorNormalize GPTIndexedBinDataReader RawReader
        distributed_partial_fc_sample""",
    "test_ofrecord.py": """OFRecordBytesDecoder OFRecordImageDecoder OFRecordImageDecoderRandomCrop
        OFRecordImageGpuDecoderRandomCropResize OFRecordRawDecoder OFRecordReader""",
    "test_image_buffers.py": """COCOReader gen_tensor_buffer tensor_buffer_to_list_of_tensors
        tensor_buffer_to_tensor tensor_to_tensor_buffer""",
    "test_project_calls.py": """are_deterministic_algorithms_enabled clear_autocast_cache depend
        is_autocast_cache_enabled set_autocast_cache_enabled set_autocast_cpu_dtype
        set_autocast_enabled set_autocast_gpu_dtype use_deterministic_algorithms DataParallel
        multi_tensor_yolov5_weight_update""",
    "test_thread_counts.py": """get_num_interop_threads get_num_threads set_num_interop_threads
        set_num_threads""",
    "test_fused_and_quantized.py": "min_max_observer moving_average_min_max_observer quantization",
    "test_mixed_precision.py": """get_autocast_cpu_dtype get_autocast_dtype get_autocast_gpu_dtype
        is_autocast_enabled""",
    "test_module.py": "Module ModuleDict ModuleList ParameterDict ParameterList Sequential",
    "on_ranks/tensors.py": """global_to_global is_consistent local_to_global to_consistent to_global
        to_local""",
    "on_ranks/local_replicas.py": "SyncBatchNorm",
}


def resolve(name):
    return functools.reduce(lambda parent, part: getattr(parent, part, None), name.split("."), flow)


def public_callables():
    for prefix in NAMESPACES:
        namespace = resolve(prefix[:-1]) if prefix else flow
        for name, item in vars(namespace).items():
            is_layer = inspect.isclass(item) and issubclass(item, flow.nn.Module)
            if not name.startswith("_") and (inspect.isfunction(item) or is_layer):
                yield prefix + name, item


def test_every_public_op_has_a_row():
    covered = [resolve(case.name.split()[0]) for case in cases() if not case.error]
    elsewhere = {name for names in TESTED_IN.values() for name in names.split()}
    covered += [item for name, item in public_callables() if name.rpartition(".")[2] in elsewhere]
    # A base class is tested through its subclasses.
    covered += [base for item in covered if inspect.isclass(item) for base in item.__mro__]
    covered = list(map(inspect.unwrap, covered))  # A method that varies wraps its function.
    assert [name for name, item in public_callables() if inspect.unwrap(item) not in covered] == []


@pytest.mark.parametrize("file", TESTED_IN)
def test_what_has_no_row_is_called_in_the_file_that_is_named(file):
    nodes = list(ast.walk(ast.parse((Path(__file__).parent / file).read_text())))
    callees = [node.func for node in nodes if isinstance(node, ast.Call)]
    # A class is used too by a subclass, and by a call of one of its own methods.
    owners = [callee.value for callee in callees if isinstance(callee, ast.Attribute)]
    callees += [owner for owner in owners if getattr(owner, "attr", "")[:1].isupper()]
    callees += [base for node in nodes if isinstance(node, ast.ClassDef) for base in node.bases]
    called = {getattr(callee, "attr", None) or getattr(callee, "id", None) for callee in callees}
    assert [name for name in TESTED_IN[file].split() if name not in called] == []
