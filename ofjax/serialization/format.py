"""What OneFlow's writers and readers agree on."""

from ofjax.core import dtype as dtypes

VERSION = 1
MARKER = "__oneflow__"
# Large tensors are converted or unpacked in pieces of this size, so as to need no second copy.
CHUNK_BYTES = 2**24
PICKLE_NAME = "pickled_data"

# Each dtype's name and number in OneFlow.
TYPE_CODES = {
    dtypes.float32: ("kFloat", 2),
    dtypes.float64: ("kDouble", 3),
    dtypes.int8: ("kInt8", 4),
    dtypes.int32: ("kInt32", 5),
    dtypes.int64: ("kInt64", 6),
    dtypes.uint8: ("kUInt8", 7),
    dtypes.float16: ("kFloat16", 9),
    dtypes.bfloat16: ("kBFloat16", 11),
    dtypes.bool: ("kBool", 12),
    dtypes.uint16: ("kUInt16", 13),
    dtypes.uint32: ("kUInt32", 14),
    dtypes.uint64: ("kUInt64", 15),
    dtypes.int16: ("kInt16", 17),
    dtypes.complex64: ("kComplex64", 20),
    dtypes.complex128: ("kComplex128", 21),
    # OneFlow has no such types, so these codes are ofjax's own.
    dtypes.float8_e4m3fn: ("kFloat8E4M3FN", 101),
    dtypes.float8_e5m2: ("kFloat8E5M2", 102),
}


def dtype_of(code: str | int) -> dtypes.DType:
    """The dtype that OneFlow knows by this name or number."""
    for dtype, codes in (*TYPE_CODES.items(), (dtypes.int8, ("kChar", 1))):
        if code in codes:
            return dtype
    raise ValueError(f"the element type {code!r} is unknown")
