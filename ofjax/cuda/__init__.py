"""JAX's GPUs, under OneFlow's name for them."""

from ofjax._tensor import TypedTensor
from ofjax.core import dtype as dtypes
from ofjax.core.absent import absent_from as _absent_from
from ofjax.core.generator import Generator, default_generator
from ofjax.cuda import amp as amp
from ofjax.cuda.devices import (
    Event as Event,
    current_device as current_device,
    device as device,
    device_count as device_count,
    get_device_capability as get_device_capability,
    get_device_name as get_device_name,
    get_device_properties as get_device_properties,
    is_available as is_available,
    set_device as set_device,
    synchronize as synchronize,
)
from ofjax.cuda.memory import (
    empty_cache as empty_cache,
    max_memory_allocated as max_memory_allocated,
    max_memory_reserved as max_memory_reserved,
    mem_get_info as mem_get_info,
    memory_allocated as memory_allocated,
    memory_reserved as memory_reserved,
)
from ofjax.cuda.random import (
    get_rng_state as get_rng_state,
    get_rng_state_all as get_rng_state_all,
    manual_seed as manual_seed,
    manual_seed_all as manual_seed_all,
    set_rng_state as set_rng_state,
    set_rng_state_all as set_rng_state_all,
)
from ofjax.engine.xla.memory_check import OutOfMemoryError as OutOfMemoryError

BoolTensor = TypedTensor(dtypes.bool, is_cuda=True)
ByteTensor = TypedTensor(dtypes.uint8, is_cuda=True)
CharTensor = TypedTensor(dtypes.int8, is_cuda=True)
ComplexDoubleTensor = TypedTensor(dtypes.complex128, is_cuda=True)
ComplexFloatTensor = TypedTensor(dtypes.complex64, is_cuda=True)
DoubleTensor = TypedTensor(dtypes.float64, is_cuda=True)
FloatTensor = TypedTensor(dtypes.float32, is_cuda=True)
HalfTensor = TypedTensor(dtypes.float16, is_cuda=True)
IntTensor = TypedTensor(dtypes.int32, is_cuda=True)
LongTensor = TypedTensor(dtypes.int64, is_cuda=True)
ShortTensor = TypedTensor(dtypes.int16, is_cuda=True)


def __getattr__(name: str) -> tuple[Generator, ...]:
    if name == "default_generators":  # Counting the GPUs starts XLA, so it cannot be a constant.
        return (default_generator,) * device_count()
    return _absent_from(__name__)(name)
