"""Op tests as rows of data, with PyTorch as the judge."""

from harness.cases import (
    OMITTED as OMITTED,
    UNCHECKED as UNCHECKED,
    Case as Case,
    DType as DType,
    Refused as Refused,
    bools as bools,
    floats as floats,
    functional as functional,
    ints as ints,
    layer as layer,
    like as like,
    refused as refused,
    tensors as tensors,
    typed as typed,
)
from harness.inputs import (
    COMPLEX as COMPLEX,
    EXTREMES as EXTREMES,
    INTEGER as INTEGER,
    KINKS as KINKS,
    NON_FINITE as NON_FINITE,
    POSITIVE as POSITIVE,
    REAL as REAL,
)
