"""Op tests as rows of data, with PyTorch as the judge."""

from harness.cases import (
    OMITTED,
    UNCHECKED,
    Case,
    DType,
    Refused,
    bools,
    floats,
    functional,
    ints,
    layer,
    like,
    refused,
    tensors,
    typed,
)
from harness.inputs import COMPLEX, EXTREMES, INTEGER, KINKS, NON_FINITE, POSITIVE, REAL
