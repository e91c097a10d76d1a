"""Op tests as rows of data, with PyTorch as the judge."""

from harness.cases import (
    OMITTED,
    Case,
    DType,
    Refused,
    bools,
    floats,
    functional,
    ints,
    like,
    refused,
    tensors,
    typed,
)
