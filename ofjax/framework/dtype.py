"""OneFlow's path to the functions on dtypes."""

from ofjax.core.dtype import (
    convert_oneflow_dtype_to_numpy_dtype as convert_oneflow_dtype_to_numpy_dtype,
    dtypes as dtypes,
    set_default_tensor_type as set_default_tensor_type,
)
