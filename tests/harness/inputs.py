"""Choices of operand that many tables share."""

from math import inf, nan

from harness.cases import floats, ints, tensors, typed

REAL = floats((), (0, 3), (2, 3)) + typed("float64 float16 bfloat16", (2, 3))
INTEGER = typed("int64 int32 uint8", (2, 3), low=-5, high=6)
POSITIVE = typed("float32 float64 float16", (2, 3), low=0.2) + ints((3,), low=1, high=9)
EXTREMES = tensors([0.0, -0.0, 100, -100, 1e-20])
KINKS = tensors([-3, -1, -0.5, 0, 0.5, 1, 1.5, 2.5, 3, 6])
NON_FINITE = tensors([nan, inf, -inf, 0, 1])
COMPLEX = typed("complex64 complex128", (2, 3))
