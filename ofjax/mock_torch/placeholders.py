"""Names that libraries import from PyTorch, for features that ofjax lacks. They raise when used."""

from collections.abc import Callable
from typing import Any, NoReturn

# By module. A name with a capital letter is a class.
_NAMES = {
    "torch": "ByteStorage Event Stream SymBool SymFloat SymInt sparse_coo_tensor",
    "torch._C": "DisableTorchFunctionSubclass Graph Value",
    "torch._custom_ops": "get_ctx",
    "torch._dynamo.utils": "is_compile_supported",
    "torch._higher_order_ops": "",
    "torch._higher_order_ops.associative_scan": "associative_scan",
    "torch.ao": "",
    "torch.ao.quantization": "DeQuantStub QuantStub fuse_modules fuse_modules_qat",
    "torch.autograd.graph": "save_on_cpu",
    "torch.cuda": "CUDAGraph MemPool Stream StreamContext graph",
    "torch.distributed.algorithms": "",
    "torch.distributed.algorithms.ddp_comm_hooks": "",
    "torch.distributed.algorithms.ddp_comm_hooks.default_hooks": "bf16_compress_hook "
    "bf16_compress_wrapper fp16_compress_hook fp16_compress_wrapper",
    "torch.distributed.algorithms.ddp_comm_hooks.powerSGD_hook": "PowerSGDState "
    "batched_powerSGD_hook powerSGD_hook",
    "torch.distributed.algorithms.join": "Join",
    "torch.distributed": "DeviceMesh FileStore P2POp batch_isend_irecv init_device_mesh "
    "irecv isend",
    "torch.distributed._composable": "",
    "torch.distributed._composable.fsdp": "fully_shard",
    "torch.distributed._functional_collectives": "all_to_all_single_autograd wait_tensor",
    "torch.distributed.device_mesh": "DeviceMesh init_device_mesh",
    "torch.distributed.fsdp": "CPUOffloadPolicy FSDPModule FullyShardedDataParallel "
    "MixedPrecisionPolicy fully_shard",
    "torch.distributed.fsdp.fully_sharded_data_parallel": "FullyShardedDataParallel",
    "torch.distributed.tensor": "DTensor DeviceMesh distribute_tensor",
    "torch.distributed.tensor._utils": "compute_local_shape_and_global_offset",
    "torch.distributed.tensor.placement_types": "_StridedShard",
    "torch.distributions": "AffineTransform Beta Gumbel Independent "
    "NegativeBinomial RelaxedBernoulli RelaxedOneHotCategorical StudentT TransformedDistribution "
    "Wishart",
    "torch.export": "Dim ExportedProgram export",
    "torch.fx.graph_module": "_CodeOnlyModule _copy_attr _USER_PRESERVED_ATTRIBUTES_KEY",
    "torch.jit": "ScriptModule load save trace",
    "torch.onnx": "export",
    "torch.onnx.symbolic_opset11": "",
    "torch.utils._pytree": "TreeSpec _dict_flatten _dict_flatten_with_keys _dict_unflatten "
    "tree_flatten tree_map tree_map_only tree_unflatten",
}


def _refuse(name: str) -> NoReturn:
    raise NotImplementedError(
        f"{name} exists under mock_torch only so that libraries can be imported. "
        'See "What is missing" in ofjax\'s manual, at docs/pytorch.md'
    )


def unavailable_function(name: str) -> Callable[..., NoReturn]:
    """A function that raises when it is called."""

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        _refuse(name)

    refuse.__module__, _, refuse.__name__ = name.rpartition(".")
    return refuse


def unavailable_class(name: str) -> Any:
    """A class for annotations, `isinstance` and lists of bases, which raises when it is called."""
    module, _, own = name.rpartition(".")
    return type(own, (), {"__module__": module, "__new__": unavailable_function(name)})


def is_listed(module: str) -> bool:
    """Whether a module has to exist for its placeholders' sake."""
    return module in _NAMES


def placeholder(module: str, name: str) -> Any:
    """The placeholder that is listed under this name, or None."""
    if name not in _NAMES.get(module, "").split():
        return None
    make = unavailable_class if name.lstrip("_")[0].isupper() else unavailable_function
    return make(f"{module}.{name}")
