from math import inf

from harness import (
    OMITTED,
    UNCHECKED,
    Case,
    DType,
    Refused,
    bools,
    floats,
    ints,
    like,
    tensors,
    typed,
)

REAL = typed("float32 float64 float16 bfloat16", (2, 3, 4))
DISTINCT = typed("float32 float64", (2, 3, 4))
INTEGER = typed("int64 int32 uint8 bool", (2, 3, 4), low=-5, high=6)
EDGES = floats((), (0,), (1,))
DIMS = [0, -1, (0, 2), (2, 1, 0)]
KEEP = [OMITTED, True]
TIES = tensors([[1, 3, 3], [2, 2, 0]])


def int32_indices(torch, x, **options):
    values, indices = torch.sort(x, stable=True, **options)
    return values, indices.int()


def matmul_with_options(torch, a, b, transpose_a=False, transpose_b=False, alpha=1):
    return alpha * ((a.mT if transpose_a else a) @ (b.mT if transpose_b else b))


CASES = [
    *[Case(name, REAL, DIMS, keepdim=KEEP) for name in ("mean", "logsumexp")],
    *[Case(name, DISTINCT, DIMS, keepdim=KEEP) for name in ("amax", "amin")],
    Case("sum", REAL + INTEGER, DIMS, keepdim=KEEP, dtype=[OMITTED, OMITTED, DType("float64")]),
    *[
        Case(name, REAL[:1] + EDGES, unlike_oneflow="the mean and the product of nothing are 0")
        for name in ("sum", "mean", "prod")
    ],
    Case("sum", floats(()), [0, -1]),
    Case(
        "prod",
        DISTINCT + tensors([[2, 0, 3], [0, 0, 1]]) + floats((2, 11)),
        [0, -1],
        keepdim=KEEP,
        unlike_oneflow="the gradient at a zero is NaN",
    ),
    Case("prod", typed("int32", (4,), low=1, high=5), reference=lambda torch, x: x.prod().int()),
    *[Case(n, DISTINCT, DIMS, unbiased=[True, False], keepdim=KEEP) for n in ("var", "std")],
    *[Case(n, DISTINCT, correction=[OMITTED, 0, 2]) for n in ("var", "std")],
    Case(
        "std",
        tensors([1, 1, 1], [1000, 1000.5, 1001]),
        unlike_oneflow="the gradient at no spread is NaN",
    ),
    Case("norm", DISTINCT, p=[OMITTED, 0, 1, 2, 3.5, inf, -inf], dim=[OMITTED, 1], keepdim=KEEP),
    Case(
        "norm",
        floats((3, 4)),
        [1, -1, inf, -inf],
        dim=[OMITTED, (1, 0)],
        keepdim=KEEP,
        reference=lambda torch, x, p, dim=(0, 1), **keep: torch.linalg.matrix_norm(
            x, p, dim, **keep
        ),
    ),
    Case("min", floats((3,)), other=floats((2, 3))),
    Case("norm", tensors([0, 0], [0, 2]), p=[1, 2, 3]),
    *[
        Case(n, REAL[:1] + INTEGER[:2] + bools((3, 2), (0, 2)), dim=[OMITTED, 1])
        for n in ("all", "any")
    ],
    *[Case(name, DISTINCT + TIES + floats(()) + INTEGER) for name in ("max", "min")],
    *[Case(name, DISTINCT + INTEGER[:2], [0, -1], keepdim=KEEP) for name in ("max", "min")],
    Case("max", TIES, 1, reference=lambda torch, x, dim: (x.amax(dim), x.argmax(dim))),
    Case("max", floats((3,)), floats((2, 3))),
    *[Case(n, REAL + TIES, dim=[0, -1], keepdim=KEEP) for n in ("argmax", "argmin")],
    Case("argmax", DISTINCT, keepdim=KEEP, reference=lambda torch, x, **_: x.argmax()),
    Case("aminmax", typed("int64", (2, 3)), dim=[OMITTED, 1], keepdim=KEEP),
    Case("cumsum", DISTINCT + INTEGER + EDGES, [0, -1]),
    Case(
        "sort",
        DISTINCT + INTEGER[:3] + TIES + EDGES,
        dim=[OMITTED, 0],
        descending=[False, True],
        reference=int32_indices,
    ),
    Case("argsort", TIES, reference=lambda torch, x: int32_indices(torch, x)[1]),
    Case("topk", DISTINCT, [0, 1, 2], dim=[OMITTED, 0], largest=[OMITTED, False]),
    # Matrix products.
    Case(
        "matmul",
        floats((3,), (2, 3), (0, 3), (4, 2, 3), (5, 1, 2, 3)),
        floats((3,), (3, 2), (4, 3, 1)),
    ),
    Case("matmul", typed("float64 float16 bfloat16 int64", (3, 3)), like()),
    Case(
        "matmul",
        floats((2, 3, 3)),
        floats((3, 3)),
        transpose_a=KEEP,
        transpose_b=KEEP,
        alpha=[1, 0.5],
        reference=matmul_with_options,
        unlike_oneflow="a broadcast gradient has the wrong shape",
    ),
    Case("dot", floats((3,)), like()),
    Case("mm", floats((2, 3)), floats((3, 4))),
    Case("bmm", floats((2, 2, 3)), floats((2, 3, 4))),
    Case(
        "addmm",
        floats((4,), (2, 4)),
        floats((2, 3)),
        floats((3, 4)),
        alpha=[1, 2],
        beta=[1, 0, 0.5],
    ),
    Case(
        "baddbmm",
        floats((4,), (2, 2, 4)),
        floats((2, 2, 3)),
        floats((2, 3, 4)),
        alpha=[1, 2],
        beta=[1, 0, 0.5],
    ),
    Case("outer", typed("float32 int64", (3,)), floats((2,))),
    Case("einsum", ["bij,bkj->bik", "...j,...j", "bij,bij->b"], floats((2, 3, 4)), like(1)),
    # Bad input.
    *[Refused(IndexError, r"\[-3, 2\], but got 7", n, REAL[0], 7) for n in ("sum", "max", "sort")],
    Refused(RuntimeError, "twice", "sum", REAL[0], (0, -3)),
    Refused(RuntimeError, "floating-point.*int64", "mean", ints((3,))),
    Refused(RuntimeError, r"\(0, 2\)", "max", floats((0, 2)), unlike_oneflow=UNCHECKED),
    Refused(IndexError, r"\(0, 2\)", "argmin", floats((0, 2)), 0, unlike_oneflow=UNCHECKED),
    Refused(RuntimeError, "k=5", "topk", floats((3,)), 5, unlike_oneflow=UNCHECKED),
    Refused(RuntimeError, r"\(2, 3\) and \(2, 3\)", "matmul", floats((2, 3)), like()),
    Refused(RuntimeError, "float32 and.*float64", "matmul", floats((2, 2)), like(dtype="float64")),
    Refused(RuntimeError, "does not broadcast", "bmm", floats((1, 2, 2)), floats((3, 2, 2))),
    Refused(RuntimeError, r"float32\[2, 3\]", "einsum", "ij,jk", floats((2, 3)), like(1)),
]
